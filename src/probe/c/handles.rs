//! What C holds pointers to. Each keeps its heap, to count misuse in.

use crate::model::Usage;
use crate::probe::{Collection, Heap, Marker, Mutator, Probe};

/// The probe of one process.
pub struct heaptop_probe(pub Probe);
/// One heap. Any thread may use it.
pub struct heaptop_heap(pub Heap);
/// One thread's handle on a heap. One thread at a time may use it.
pub struct heaptop_thread(pub Mutator, pub Heap);
/// A collection under way. Several threads may call `heaptop_marker_new` on it at once.
pub struct heaptop_collection(pub Collection, pub Usage, pub Heap);
/// Where one thread of a collection reports objects.
pub struct heaptop_marker(pub Marker, pub Heap);
