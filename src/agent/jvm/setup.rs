//! Sets a session up on the agent's thread, and afterwards leaves the JVM as it was.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jni_simple::JavaVM;

use super::cycles::Cycles;
use super::failure::Failure;
use super::gauges::Gauges;
use super::hooks::{Event, Hooks};
use super::intervals::{DEFAULT_INTERVAL, Intervals};
use super::measures::heap_info;
use super::perf_data::{program_of, runtime_name};
use super::sampler::{Following, Sampler};
use super::tools::Tools;
use super::vm::{Containers, Countdown, Jni, Jvmti};
use super::watch::Watch;
use crate::agent::guard::guarded;
use crate::agent::session::{self, Session};
use crate::model::Description;
use crate::probe::sampled::SampledStatistics;

/// Calls `on_listening` once monitors can connect.
pub(super) fn run(
    vm: JavaVM,
    jni: Jni,
    session: &mut Session<Event>,
    on_listening: &dyn Fn(),
) -> Result<(), Failure> {
    let gauges = Gauges::find()?;
    let jvmti = Jvmti::open(vm, jni, |capabilities| {
        capabilities.set_can_generate_garbage_collection_events(true);
        capabilities.set_can_generate_sampled_object_alloc_events(true);
        capabilities.set_can_get_line_numbers(true);
        capabilities.set_can_get_source_file_name(true);
    })?;
    let outcome = guarded(|| run_with(vm, jni, jvmti, gauges, session, on_listening));
    // Until it is disposed of, no other profiler can sample. So this follows a panic too.
    jvmti.set_sampling_interval(DEFAULT_INTERVAL);
    jvmti.dispose();
    outcome.unwrap_or(Err(Failure::Internal))
}

fn run_with(
    vm: JavaVM,
    jni: Jni,
    jvmti: Jvmti,
    gauges: Gauges,
    session: &mut Session<Event>,
    on_listening: &dyn Fn(),
) -> Result<(), Failure> {
    let containers = Containers::find(jni, jvmti);
    let mut cycles = if gauges.collector.is_concurrent() {
        Cycles::find(jni)
    } else {
        None
    };

    let outcome = guarded(|| {
        if gauges.collector.is_concurrent() && cycles.is_none() {
            return Err(Failure::NoManagement);
        }
        if cycles.as_ref().is_some_and(Cycles::are_mixed) {
            return Err(Failure::UnsupportedCollector);
        }
        let (_, heap_limit) = jni.heap_used_and_limit().ok_or(Failure::Internal)?;
        let version = jvmti.property("java.vm.specification.version");
        let release = version.and_then(|text| text.parse().ok()).unwrap_or(0);
        let tools = Tools {
            vm,
            jni,
            jvmti,
            containers: &containers,
            heap_limit,
            release,
        };
        serve(tools, gauges, cycles.as_mut(), session, on_listening)
    });

    if let Some(cycles) = cycles {
        cycles.release(jni);
    }
    containers.release(jni);
    outcome.unwrap_or(Err(Failure::Internal))
}

fn serve(
    mut tools: Tools,
    gauges: Gauges,
    cycles: Option<&mut Cycles>,
    session: &mut Session<Event>,
    on_listening: &dyn Fn(),
) -> Result<(), Failure> {
    // Before `main`, the performance counters do not have the command and the release yet.
    let program = tools
        .jvmti
        .property("sun.java.command")
        .and_then(|command| program_of(&command));
    let release = tools.release;
    let publisher = session.publisher(Description::new(
        program.as_deref().unwrap_or("java"),
        &runtime_name(
            Some(release).filter(|&number| number > 0),
            Some(gauges.collector),
        ),
    ));
    let following = match gauges.humongous_bytes() {
        _ if cycles
            .as_ref()
            .is_some_and(|cycles| cycles.is_generational()) =>
        {
            Following::Nothing
        }
        Some(from_bytes) => Following::FewHumongous {
            from_bytes,
            allowance: tools.heap_limit / 16,
        },
        None => Following::Everything,
    };
    publisher.lend_memory();
    publisher.add_heap(heap_info(
        following != Following::Nothing,
        gauges.old_space.is_some(),
    ));
    let intervals = Intervals::new(Countdown::find(tools.vm, tools.jvmti, release), release);
    let sampler = Sampler::new(tools.jvmti, following, intervals);
    let events = session.queue.clone();
    let hooks = Arc::new(Hooks {
        sampler,
        gauges,
        events,
        pause_began: Mutex::default(),
    });
    let mut statistics = SampledStatistics::new(fastrand::Rng::new());

    let outcome = guarded(|| {
        if !session::listen(&publisher) {
            return Err(Failure::CannotListen);
        }
        let mut watch = Watch::new(tools, &hooks, &publisher, &mut statistics, cycles);
        hooks.install(tools.jvmti)?;
        on_listening();
        watch.begin();
        session.serve(&publisher, &mut watch);
        watch.end();
        Ok(())
    });

    session::close(&publisher, None);
    Hooks::remove(tools.jvmti);
    hooks.sampler.close(tools.jni);
    statistics.release_all(&mut tools.jni);
    // The environment must outlast the callbacks that are under way.
    while Arc::strong_count(&hooks) > 1 {
        std::thread::sleep(Duration::from_millis(1));
    }
    outcome.unwrap_or(Err(Failure::Internal))
}
