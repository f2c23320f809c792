//! Has the JVM go through its heap. Each of these calls stops the program.

use std::ffi::c_void;
use std::ptr::null_mut;

use jni_simple::{
    JVMTI_VISIT_ABORT, JVMTI_VISIT_OBJECTS, jint, jlong, jvmtiHeapCallbacks,
    jvmtiHeapReferenceCallback, jvmtiHeapReferenceInfo,
};

use super::{Frame, Jvmti, Local, Method};
use crate::agent::guard::{guarded, has_panicked};

/// A heap walk calls this for each object, with its class's tag, its size and its own tag. It may
/// not call the JVM, and returns whether to go on.
pub(in crate::agent) type Visitor<'a> = &'a mut dyn FnMut(i64, u64, &mut i64) -> bool;

/// Says how one object, or a root, refers to another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::agent) enum Via {
    /// An object refers to its class. The JVM reports this reference first for each object.
    OwnClass,
    /// The field is named by its index among the fields of the class.
    Field(i32),
    Element(i32),
    Static(i32),
    Loader,
    /// A class refers to its superclass, its constants and the like.
    PartOfClass,
    Local(Method),
    NativeLocal,
    NativeGlobal,
    Thread,
    OtherRoot,
}

/// Describes one reference. The visitor may change the tags.
pub(in crate::agent) struct Edge {
    pub via: Via,
    pub from_class: i64,
    pub from_tag: i64,
    pub to_class: i64,
    pub to_tag: i64,
    pub to_bytes: u64,
    /// For a local variable, this is the tag of its thread.
    pub thread_tag: i64,
    /// These are the addresses of the referrer and of its target. That of a root is 0.
    pub addresses: Option<(u64, u64)>,
}

pub(in crate::agent) enum Onward {
    Follow,
    Skip,
    Stop,
}

type Follower<'a> = &'a mut dyn FnMut(&mut Edge) -> Onward;

/// JVMTI tells objects apart only by tags, and a tag for each would take as much memory as the heap.
/// But HotSpot passes pointers into a structure on its stack, which has the address just before the
/// referrer's tag, and the address, size, tag and class of the target in a row.
///
/// # Safety
/// The pointers must be those of a callback that is running.
unsafe fn addresses(
    from_tag: *const jlong,
    to_tag: *const jlong,
    size: jlong,
    to_class: jlong,
) -> Option<(u64, u64)> {
    // SAFETY: the frames of the JVM's callers lie on both sides of the tags, whatever they hold.
    let beside =
        |tag: *const jlong, words: isize| unsafe { tag.wrapping_offset(words).read_volatile() };
    if beside(to_tag, -1) != size || beside(to_tag, 1) != to_class {
        return None;
    }
    let to = beside(to_tag, -2) as u64;
    let from = match from_tag {
        _ if from_tag.is_null() => 0,
        _ if from_tag == to_tag => to,
        _ => beside(from_tag, -1) as u64,
    };
    Some((from, to))
}

impl Jvmti {
    pub(in crate::agent) fn loaded_classes(self, _: &Frame) -> Option<Vec<Local<'_>>> {
        // SAFETY: the environment is valid, and the references belong to the current frame.
        unsafe {
            let classes = self.0.GetLoadedClasses_as_vec().ok()?;
            Some(classes.into_iter().map(|class| Local::new(class)).collect())
        }
    }

    /// Returns the objects that have one of `tags`, each with its tag.
    pub(in crate::agent) fn tagged<'f>(
        self,
        _: &'f Frame,
        tags: &[i64],
    ) -> Option<Vec<(Local<'f>, i64)>> {
        let mut count = 0;
        let mut objects = null_mut();
        let mut found = null_mut();
        // SAFETY: the environment is valid. On success both arrays are `count` long and ours to
        // deallocate, and the references belong to the current frame.
        unsafe {
            let wanted = tags.len() as jint;
            let outcome = self.0.GetObjectsWithTags(
                wanted,
                tags.as_ptr(),
                &mut count,
                &mut objects,
                &mut found,
            );
            outcome.into_result().ok()?;
            let pair = |at| (Local::new(*objects.add(at)), *found.add(at));
            let pairs = (0..count as usize).map(pair).collect();
            let _ = (self.0.Deallocate(objects), self.0.Deallocate(found));
            Some(pairs)
        }
    }

    /// Stops the program and shows `visitor` every object in the heap, garbage included.
    pub(in crate::agent) fn walk_heap(self, mut visitor: Visitor) -> bool {
        extern "system" fn visit(
            class_tag: jlong,
            size: jlong,
            tag: *mut jlong,
            _length: jint,
            visitor: *mut c_void,
        ) -> jint {
            // SAFETY: the JVM passes back our pointer, on one thread at a time, while `walk_heap`
            // waits; `tag` is valid for this call.
            let (visitor, tag) = unsafe { (&mut *visitor.cast::<Visitor>(), &mut *tag) };
            let go_on = guarded(|| visitor(class_tag, size as u64, tag));
            if go_on == Some(true) {
                0
            } else {
                JVMTI_VISIT_ABORT
            }
        }
        let callbacks = jvmtiHeapCallbacks {
            heap_iteration_callback: Some(visit),
            ..Default::default()
        };
        let visitor: *mut Visitor = &mut visitor;
        // SAFETY: the environment is valid, and the data that `visit` gets outlives the call.
        let outcome = unsafe {
            self.0
                .IterateThroughHeap(0, null_mut(), &callbacks, visitor.cast())
        };
        outcome.is_ok() && !has_panicked()
    }

    /// Shows `follower` the references from the roots on. HotSpot keeps the objects to be gone
    /// through on a stack, and goes through each at most once.
    pub(in crate::agent) fn follow_references(self, mut follower: Follower) -> bool {
        // The binding's enum of kinds has wrong values, so the kind is taken as a number.
        type Callback = extern "system" fn(
            jint,
            *const jvmtiHeapReferenceInfo,
            jlong,
            jlong,
            jlong,
            *mut jlong,
            *mut jlong,
            jint,
            *mut c_void,
        ) -> jint;
        let follow: Callback = {
            extern "system" fn follow(
                kind: jint,
                info: *const jvmtiHeapReferenceInfo,
                to_class: jlong,
                from_class: jlong,
                size: jlong,
                to_tag: *mut jlong,
                from_tag: *mut jlong,
                _length: jint,
                follower: *mut c_void,
            ) -> jint {
                // SAFETY: the JVM passes back our pointer, on one thread at a time, while
                // `follow_references` waits. `info` has the member that the specification gives
                // for `kind`. The tags are valid for this call, but for a root's, which is null.
                // They may be the same, so no reference to either is made.
                unsafe {
                    let via = match kind {
                        1 => Via::OwnClass,
                        2 => Via::Field((*info).field.index),
                        3 => Via::Element((*info).array.index),
                        8 => Via::Static((*info).field.index),
                        4 => Via::Loader,
                        5..=10 => Via::PartOfClass,
                        21 => Via::NativeGlobal,
                        24 => Via::Local(Method((*info).stack_local.method.expose_provenance())),
                        25 => Via::NativeLocal,
                        26 => Via::Thread,
                        _ => Via::OtherRoot,
                    };
                    let from = if from_tag.is_null() { 0 } else { *from_tag };
                    let mut edge = Edge {
                        via,
                        from_class,
                        from_tag: from,
                        to_class,
                        to_tag: *to_tag,
                        to_bytes: size as u64,
                        thread_tag: match kind {
                            24 => (*info).stack_local.thread_tag,
                            25 => (*info).jni_local.thread_tag,
                            _ => 0,
                        },
                        addresses: addresses(from_tag, to_tag, size, to_class),
                    };
                    let onward = guarded(|| (*follower.cast::<Follower>())(&mut edge));
                    if edge.from_tag != from && !from_tag.is_null() {
                        *from_tag = edge.from_tag;
                    }
                    *to_tag = edge.to_tag;
                    match onward {
                        Some(Onward::Follow) => JVMTI_VISIT_OBJECTS,
                        Some(Onward::Skip) => 0,
                        Some(Onward::Stop) | None => JVMTI_VISIT_ABORT,
                    }
                }
            }
            follow
        };
        let follower: *mut Follower = &mut follower;
        // SAFETY: the environment is valid, and the data that `follow` gets outlives the call. The
        // two function types differ only in an enum that is passed as an `int`.
        unsafe {
            let follow = std::mem::transmute::<Callback, jvmtiHeapReferenceCallback>(follow);
            let callbacks = jvmtiHeapCallbacks {
                heap_reference_callback: Some(follow),
                ..Default::default()
            };
            self.0
                .FollowReferences(0, null_mut(), null_mut(), &callbacks, follower.cast())
                .is_ok()
                && !has_panicked()
        }
    }
}
