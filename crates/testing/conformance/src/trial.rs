//! Running a scenario, and deciding what its failure means.

use std::io::{self, Write};
use std::panic::AssertUnwindSafe;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::process::message_of;
use crate::run::EARLY;
use crate::stalls::LongestStall;
use crate::{Executor, Run};

/// An `async fn(&Run)`, boxed.
pub type Scenario = for<'a> fn(&'a Run) -> BoxFuture<'a, ()>;

/// How far the times are stretched, in the first run and after each void one.
const SCALES: [u32; 4] = [1, 3, 9, 27];

/// One stall this long, stretched, voids a run that failed. It is a quarter of the least margin in a
/// scenario, since a wake passes through several threads and each may have been held up.
const VOIDING_STALL: Duration = Duration::from_millis(25);

/// A run that takes this long, and five more seconds for each step of its scale, has lost a wake.
const HANG: Duration = Duration::from_secs(40);

/// Runs a scenario once, on an executor whose time is virtual.
#[track_caller]
pub fn in_virtual_time(executor: Executor, scenario: Scenario) {
    if let Err(failure) = attempt(executor, scenario, 1) {
        panic!("{}", failure.message);
    }
}

/// Runs a scenario on all of `executors` at once.
///
/// A failure is final, unless the machine caused one delay meanwhile that was long enough to explain it.
/// Such a run is void, and is made again with its times, and so its margins, three times as long. Each
/// rerun is printed, also if the test passes. No stall excuses firing early or hanging, and a scenario
/// whose runs are all void fails.
#[track_caller]
pub fn on_real_clocks(executors: &[Executor], scenario: Scenario) {
    let test = thread::current();
    let start = |&executor: &Executor| {
        let name = format!("{} on {executor:?}", test.name().unwrap_or("a scenario"));
        let announce = move |why| announce_rerun(&name, why);
        let verdict = move || judge(|scale| attempt(executor, scenario, scale), announce);
        thread::spawn(move || verdict().map_err(|why| format!("on {executor:?}: {why}")))
    };
    let trials: Vec<_> = executors.iter().map(start).collect();
    let verdicts = trials.into_iter().map(|trial| trial.join().unwrap());
    let failures: Vec<_> = verdicts.filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Says that a void run is being made again, in a way that shows even if the test then passes.
pub fn announce_rerun(name: &str, why: impl std::fmt::Display) {
    // The test runner captures `eprintln!`.
    _ = writeln!(io::stderr(), "rerunning {name}, which failed {why}");
}

struct Failure {
    message: String,
    /// What was measured during the run; zero where a stall is no excuse.
    stall: Duration,
}

fn judge(
    mut attempt: impl FnMut(u32) -> Result<(), Failure>,
    mut announce_rerun: impl FnMut(String),
) -> Result<(), String> {
    let mut failures = Vec::new();
    for scale in SCALES {
        if let Some(void) = failures.last().cloned() {
            announce_rerun(void);
        }
        let Err(Failure { message, stall }) = attempt(scale) else {
            return Ok(());
        };
        failures.push(format!(
            "at scale {scale}, with a stall of {stall:?}: {message}"
        ));
        if stall < VOIDING_STALL * scale || message.contains(EARLY) {
            return Err(failures.join("\n  "));
        }
    }
    Err(failures.join("\n  ") + "\n  the machine stalled in every run")
}

fn attempt(executor: Executor, scenario: Scenario, scale: u32) -> Result<(), Failure> {
    let (report, reported) = mpsc::channel();
    thread::spawn(move || {
        let is_real = Executor::REAL.contains(&executor);
        let stall = if is_real {
            LongestStall::watch()
        } else {
            LongestStall::default()
        };
        let main = |host| async move {
            let run = Run::start(host, scale, stall.clone());
            let outcome = AssertUnwindSafe(scenario(&run)).catch_unwind().await;
            outcome.map_err(|panic| Failure {
                message: message_of(&*panic),
                stall: stall.measure(),
            })
        };
        report.send(executor.block_on(|host| main(host).boxed()))
    });
    let patience = HANG + Duration::from_secs(5) * scale;
    reported.recv_timeout(patience).unwrap_or_else(|error| {
        let message = match error {
            RecvTimeoutError::Timeout => format!("hung for {patience:?}"),
            RecvTimeoutError::Disconnected => "the executor panicked".into(),
        };
        let stall = Duration::ZERO;
        Err(Failure { message, stall })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it passed, and the scales tried, if every run below `passes_at` fails like this.
    fn verdict(message: &str, stall_ms: u64, passes_at: u32) -> (bool, Vec<u32>) {
        let (mut tried, mut reruns) = (Vec::new(), 0);
        let attempt = |scale| {
            tried.push(scale);
            let (message, stall) = (message.into(), Duration::from_millis(stall_ms));
            let failure = Failure { message, stall };
            (scale >= passes_at).then_some(()).ok_or(failure)
        };
        let verdict = judge(attempt, |_| reruns += 1);
        assert_eq!(reruns, tried.len() - 1);
        (verdict.is_ok(), tried)
    }

    #[test]
    fn a_failure_on_a_quiet_machine_is_final() {
        assert_eq!(verdict("late", 10, 3), (false, vec![1]));
    }

    #[test]
    fn a_stall_voids_only_the_runs_whose_margins_it_threatens() {
        assert_eq!(verdict("late", 100, 9), (true, vec![1, 3, 9]));
        assert_eq!(verdict("late", 100, 27), (false, vec![1, 3, 9]));
    }

    #[test]
    fn no_stall_excuses_firing_early() {
        assert_eq!(verdict(EARLY, 5_000, 3), (false, vec![1]));
    }

    #[test]
    fn void_runs_are_no_pass() {
        assert_eq!(verdict("late", 5_000, 99), (false, SCALES.to_vec()));
    }

    #[test]
    fn a_failure_in_a_spawned_task_is_reported_by_every_executor() {
        let in_virtual_time = [Executor::Manual, Executor::TokioPaused];
        for executor in Executor::REAL.into_iter().chain(in_virtual_time) {
            let failing: Scenario = |t| t.spawn(async { panic!("wrong outcome") });
            let failure = attempt(executor, failing, 1).unwrap_err();
            assert_eq!(failure.message, "wrong outcome");
        }
    }
}
