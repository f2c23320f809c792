//! Which tests there are, and what each needs of the machine.

/// Lists functions with their names.
macro_rules! named {
    ($module:ident: $($test:ident),* $(,)?) => {
        &[$((concat!(stringify!($module), "::", stringify!($test)), crate::$module::$test)),*]
    };
}

mod confined;
mod dart;
mod jvm;
mod monitor;
mod node;
mod python;
mod serve;
pub mod turns;

use libtest_mimic::{Completion, Trial};

use crate::support::tool::Tool;

type Named<F> = &'static [(&'static str, F)];

pub fn all() -> Vec<Trial> {
    let suites = [
        serve::trials(),
        monitor::trials(),
        jvm::trials(),
        python::trials(),
        node::trials(),
        dart::trials(),
        confined::trials(),
    ];
    suites.into_iter().flatten().collect()
}

/// A test that can run only if `needs` is there.
fn trial<T: Send + 'static>(
    name: &str,
    needs: Option<T>,
    test: impl FnOnce(T) + Send + 'static,
) -> Trial {
    let ignored = needs.is_none() && std::env::var_os("HEAPTOP_REQUIRE_RUNTIMES").is_none();
    let own_name = name.to_owned();
    let run = move || {
        let _turn = turns::take(&own_name);
        needs
            .map(test)
            .ok_or_else(|| "its runtime is not installed".into())
    };
    Trial::test(name, run).with_ignored_flag(ignored)
}

/// Reports the test as ignored if this user lacks the permission, which cannot be installed.
fn permitted(trial: Trial, lacking: Option<&'static str>) -> Trial {
    match lacking {
        Some(reason) => {
            Trial::ignorable_test(trial.name(), move || Ok(Completion::ignored_with(reason)))
        }
        None => trial,
    }
}

fn all_permitted(trials: Vec<Trial>, lacking: Option<&'static str>) -> Vec<Trial> {
    trials
        .into_iter()
        .map(|trial| permitted(trial, lacking))
        .collect()
}

/// Takes the tools away unless what else their tests need is installed.
fn if_installed(tools: &[Option<Tool>], is_installed: bool) -> Vec<Option<Tool>> {
    tools
        .iter()
        .map(|tool| tool.clone().filter(|_| is_installed))
        .collect()
}

/// Each of the tests on each version of a runtime.
fn with_tools(groups: &[Named<fn(&Tool)>], tools: &[Option<Tool>]) -> Vec<Trial> {
    let mut trials = Vec::new();
    for &(name, test) in groups.iter().copied().flatten() {
        for tool in tools {
            let version = tool.as_ref().map_or("", |tool| &tool.version);
            trials.push(trial(
                &format!("{name}::{version}"),
                tool.clone(),
                move |tool| test(&tool),
            ));
        }
    }
    trials
}
