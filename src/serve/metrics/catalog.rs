//! Every metric. These names are a contract.

use prometheus::proto::MetricType;

pub(in crate::serve) struct Family {
    pub name: &'static str,
    pub kind: MetricType,
    pub help: &'static str,
}

macro_rules! families {
    ($($constant:ident: $kind:ident $name:literal $help:literal;)*) => {
        $(pub(in crate::serve) static $constant: Family = Family {
            name: $name,
            kind: MetricType::$kind,
            help: $help,
        };)*
    };
}

families! {
    WATCHED: GAUGE "heaptop_process_info"
        "A process is being watched.";
    UNWATCHED: GAUGE "heaptop_process_unwatched"
        "A chosen process is not being watched, for this reason.";
    TARGET_PROCESSES: GAUGE "heaptop_target_processes"
        "How many running processes a target or the pattern means.";
    RESIDENT: GAUGE "heaptop_process_resident_bytes"
        "Resident memory of the process.";
    MEMORY_LIMIT: GAUGE "heaptop_process_limit_bytes"
        "Memory limit of the process's cgroup.";
    HEAPS: GAUGE "heaptop_process_heaps"
        "How many heaps the process has.";
    RECORDING: GAUGE "heaptop_process_recording"
        "Whether the recording of the process is being written.";
    VERDICT: GAUGE "heaptop_verdict"
        "1 for the verdict on the process, and 0 for the others.";
    LEAK: GAUGE "heaptop_leak_bytes_per_second"
        "Estimated growth of a holder that is leaking.";
    GROWTH: GAUGE "heaptop_growth_bytes_per_second"
        "Estimated growth of a holder that is growing, and may be no leak.";
    TIME_LEFT: GAUGE "heaptop_leak_time_left_seconds"
        "Estimated time until the leaks of the heap together reach the first limit.";
    POOL: GAUGE "heaptop_pool_bytes"
        "Estimated resident memory of a pool, as of the latest walk.";
    POOL_LIMIT: GAUGE "heaptop_pool_limit_bytes"
        "Limit of a pool.";
    POOL_ITEMS: GAUGE "heaptop_pool_items"
        "How many buffers, classes, loaders or threads a pool has.";
    USED: GAUGE "heaptop_heap_used_bytes"
        "The runtime's own total of the heap, with garbage.";
    CAPACITY: GAUGE "heaptop_heap_capacity_bytes"
        "What the heap can hold without growing.";
    LIMIT: GAUGE "heaptop_heap_limit_bytes"
        "What the heap may grow to.";
    REACHABLE: GAUGE "heaptop_heap_reachable_bytes"
        "Estimated size of all that the latest walk reached.";
    PARTIAL: GAUGE "heaptop_heap_partial"
        "1 while the classes lack the objects that are older than the attach.";
    ALLOCATED: COUNTER "heaptop_allocated_bytes_total"
        "Bytes allocated since the attach.";
    COLLECTIONS: COUNTER "heaptop_collections_total"
        "Collections of the heap.";
    PAUSES: HISTOGRAM "heaptop_pause_seconds"
        "Pauses of the collector since the attach, each to within 1 %.";
    CLASS_BYTES: GAUGE "heaptop_class_live_bytes"
        "Live bytes of one of the largest classes.";
    CLASS_OBJECTS: GAUGE "heaptop_class_live_objects"
        "Live objects of one of the largest classes.";
    RETAINED: GAUGE "heaptop_holder_retained_bytes"
        "Estimated memory that one of the largest holders retains.";
    WALKS: COUNTER "heaptop_walks_total"
        "Walks of the heap.";
    WALK_TIME: GAUGE "heaptop_last_walk_timestamp_seconds"
        "When the heap was last walked.";
    WALK_CPU: COUNTER "heaptop_walk_cpu_seconds_total"
        "heaptop's CPU time for the walks that succeeded.";
    OWN_PAUSE: COUNTER "heaptop_own_pause_seconds_total"
        "Time for which heaptop has held the program still.";
    DROPPED: COUNTER "heaptop_dropped_records_total"
        "Records that were lost because heaptop fell behind.";
    ATTACHES: COUNTER "heaptop_attaches_total"
        "Attempts to attach.";
    HOOK_RUNS: COUNTER "heaptop_on_leak_runs_total"
        "Runs of the command of --on-leak.";
    BUILD: GAUGE "heaptop_build_info"
        "The version of heaptop.";
    OWN_CPU: COUNTER "process_cpu_seconds_total"
        "heaptop's own CPU time.";
    OWN_RESIDENT: GAUGE "process_resident_memory_bytes"
        "heaptop's own resident memory.";
    OWN_DESCRIPTORS: GAUGE "process_open_fds"
        "heaptop's own open descriptors.";
}
