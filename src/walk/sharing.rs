//! The first pass, which only marks whether one reference leads to an object, or several.

use super::marks::{Chunk, Mark};
use super::names::Names;
use super::reader::Object;
use super::traversal::{Arrival, Entered, Pass};

pub(super) struct Sharing;

impl Pass for Sharing {
    type Tag = ();
    type Source = ();

    const ROOT: Self::Source = ();

    #[inline]
    fn has_reached(chunk: &Chunk, index: u16) -> bool {
        chunk.mark(index) != Mark::Unseen
    }

    #[inline]
    fn arrive(&mut self, chunk: &mut Chunk, arrival: Arrival<()>, _: &Names) -> Option<()> {
        if chunk.mark(arrival.index) == Mark::Unseen {
            chunk.set(arrival.index, Mark::Single);
            return Some(());
        }
        chunk.set(arrival.index, Mark::Shared);
        None
    }

    #[inline]
    fn enter(&mut self, (): (), _: Object, _: &Names) -> Entered<()> {
        Entered {
            source: (),
            is_new: false,
            is_watched: false,
        }
    }

    fn forget_young(&mut self) {}
}
