//! V8's sampling heap profiler, by the mangled names of its public API.

use std::ffi::c_int;

use rustc_hash::FxHashMap;

use super::{Env, Isolate, observer, reading, with_code_stacks};
use crate::agent::frames::MAX_STACK_DEPTH;
use crate::agent::node::code_stacks::CodeStack;
use crate::agent::symbols::functions;

/// From this version of Node on, a sample has one more field.
const FIRST_WITH_LONG_SAMPLES: u32 = 26;

functions! {
    struct Api;
    of_isolate: fn(u64) -> usize = "_ZN2v87Isolate15GetHeapProfilerEv";
    start: fn(usize, u64, c_int, c_int) -> bool =
        "_ZN2v812HeapProfiler25StartSamplingHeapProfilerEmiNS0_13SamplingFlagsE";
    stop: fn(usize) = "_ZN2v812HeapProfiler24StopSamplingHeapProfilerEv";
    profile: fn(usize) -> *mut *const Methods = "_ZN2v812HeapProfiler20GetAllocationProfileEv";
}

/// This is the virtual table of a `v8::AllocationProfile`.
#[repr(C)]
struct Methods {
    root: unsafe extern "C" fn(*mut *const Methods) -> *const RawNode,
    samples: unsafe extern "C" fn(*mut *const Methods) -> *const Vector,
    destroy: usize,
    delete: unsafe extern "C" fn(*mut *const Methods),
}

/// This is the start of a `std::vector`.
#[repr(C)]
struct Vector {
    start: usize,
    end: usize,
}

#[repr(C)]
struct RawNode {
    name: usize,
    script_name: usize,
    script: c_int,
    position: c_int,
    line: c_int,
    column: c_int,
    id: u32,
    children: Vector,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Sample {
    pub node: u32,
    pub size: u64,
    /// The sample stands for this many objects.
    pub count: u32,
    pub id: u64,
}

/// V8 tells where a function begins, and not where in it an object was allocated.
pub(crate) struct Function {
    pub name: String,
    pub file: String,
    /// Both count from 1, and are 0 where V8 does not know them.
    pub line: c_int,
    pub column: c_int,
}

/// Holds the samples whose objects V8 has not found dead.
#[derive(Default)]
pub(crate) struct Profile {
    pub functions: Vec<Function>,
    /// This maps a node of the call tree to the index of its function, and to its caller.
    pub nodes: FxHashMap<u32, (usize, u32)>,
    pub samples: Vec<Sample>,
    /// The index is that of the sample.
    pub code_stacks: Vec<Option<CodeStack>>,
    /// The code stacks hold until the heap has had more major collections than this.
    pub majors: u64,
    /// This counts the starts of the profiler, each of which numbers its samples anew.
    pub run: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Profiler<'a> {
    api: &'static Api,
    raw: usize,
    env: Env<'a>,
}

impl<'a> Profiler<'a> {
    pub(crate) fn of(env: Env<'a>) -> Option<Self> {
        let api = Api::get()?;
        // SAFETY: this is the isolate's thread, and the profiler lives as long as the isolate.
        let raw = unsafe { (api.of_isolate)(env.isolate.address()) };
        Some(Self { api, raw, env })
    }

    /// Returns false if it runs already, as it does under `--heap-prof`.
    pub(crate) fn start(self, interval: u64) -> bool {
        // SAFETY: this is the isolate's thread. With no flags, V8 forces no collection.
        let is_started =
            unsafe { (self.api.start)(self.raw, interval, MAX_STACK_DEPTH as c_int, 0) };
        if is_started {
            // SAFETY: it has just been started. Where this fails, the samples have only functions.
            reading(|| unsafe {
                observer::wrap(self.raw as u64, self.env.isolate.address(), interval)
            });
        }
        is_started
    }

    pub(crate) fn stop(isolate: Isolate) {
        if let Some(api) = Api::get() {
            // SAFETY: this is the isolate's thread, and V8 allows it also when nothing runs.
            unsafe { (api.stop)((api.of_isolate)(isolate.address())) };
        }
        observer::forget();
    }

    /// Returns `None` if the profiler does not run.
    pub(crate) fn profile(self) -> Option<Profile> {
        let is_long = self.env.major_version()? >= FIRST_WITH_LONG_SAMPLES;
        let sample_size = size_of::<Sample>() + 8 * usize::from(is_long);
        // SAFETY: Node has opened a scope for the handles of this call. The structs are those of
        // `v8-profiler.h`, and all that they point to belongs to the profile until it is deleted.
        unsafe {
            let raw = (self.api.profile)(self.raw);
            let methods = &**raw.as_ref()?;
            let mut profile = self.read_tree((methods.root)(raw));
            let samples = &*(methods.samples)(raw);
            let places = (samples.start..samples.end).step_by(sample_size);
            profile.samples = places.map(|at| *(at as *const Sample)).collect();
            (methods.delete)(raw);
            let of =
                |sample: &Sample| with_code_stacks(|stacks| stacks.of(sample.id, sample.size))?;
            profile.code_stacks = profile.samples.iter().map(of).collect();
            Some(profile)
        }
    }

    /// # Safety
    /// `root` must be that of a profile that was made in this call.
    unsafe fn read_tree(self, root: *const RawNode) -> Profile {
        let mut profile = Profile::default();
        let mut known = FxHashMap::default();
        let mut waiting = vec![root];
        while let Some(parent) = waiting.pop() {
            // SAFETY: each node has a vector of pointers to its children, and handles of this call.
            unsafe {
                let parent = &*parent;
                for place in (parent.children.start..parent.children.end).step_by(8) {
                    let node = &**(place as *const *const RawNode);
                    let add = || {
                        profile.functions.push(Function {
                            name: self.env.text_at(node.name).unwrap_or_default(),
                            file: self.env.text_at(node.script_name).unwrap_or_default(),
                            line: node.line,
                            column: node.column,
                        });
                        profile.functions.len() - 1
                    };
                    // V8's own functions have no script, and so no position that tells them apart.
                    let own_node = if node.script > 0 { 0 } else { node.id };
                    let key = (node.script, node.position, own_node);
                    let function = *known.entry(key).or_insert_with(add);
                    profile.nodes.insert(node.id, (function, parent.id));
                    waiting.push(node);
                }
            }
        }
        profile
    }
}
