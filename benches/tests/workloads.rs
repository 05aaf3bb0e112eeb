//! What a run reports about its mix, its pace and its throughput, and how it ends on a panic.

use std::time::{Duration, Instant};

use lab::workload::{Outcome, Workload};
use lab::{Clock, Contender, Entrant, Pattern, Setup, contenders};

const SMALL: Workload = Workload {
    pattern: Pattern::Heartbeats,
    timers: 1_000,
    threads: 1,
    duration: Duration::from_nanos(1),
    visits: None,
    seed: 1,
};

fn run(workload: Workload, name: &str) -> Outcome {
    let entrant = contenders::ALL.iter().find(|entrant| entrant.name == name);
    workload.run(*entrant.unwrap(), &|_| {})
}

#[test]
fn a_mix_gives_the_shares_that_it_names() {
    for (shares, expected) in [
        ("later=70,earlier=10,cancel=15,expire=5", [70, 10, 15, 5]),
        ("cancel=3, later=1", [25, 0, 75, 0]),
        ("expire=1", [0, 0, 0, 100]),
    ] {
        let pattern = Pattern::Mix(shares.parse().unwrap());
        let outcome = run(Workload { pattern, ..SMALL }, "tickwheel-core");
        assert!(outcome.faults.is_empty());
        let achieved = outcome.mix.percentages();
        let is_close = |index: usize| achieved[index].abs_diff(expected[index]) <= 2;
        assert!((0..4).all(is_close), "{shares}: {achieved:?}");
    }
}

#[test]
fn a_mix_that_only_expires_runs_flat_out_in_real_time() {
    let pattern = Pattern::Mix("expire=1".parse().unwrap());
    let outcome = run(Workload { pattern, ..SMALL }, "tickwheel-background");
    assert!(outcome.faults.is_empty());
    assert!(outcome.fired >= 1_000);
}

#[test]
fn virtual_time_keeps_any_pace() {
    let visits = Some(7);
    let pace = run(Workload { visits, ..SMALL }, "tickwheel-core").pace;
    assert_eq!((pace.asked, pace.missed), (Some(7.0), false));
    assert!((pace.achieved - 7.0).abs() < 0.01, "{pace:?}");
}

#[test]
fn throughput_is_what_was_done_however_many_threads_share_the_cores() {
    let duration = Duration::from_millis(20);
    let workload = Workload {
        threads: 200,
        duration,
        ..SMALL
    };
    let start = Instant::now();
    let outcome = run(workload, "tickwheel-core");
    let seconds = outcome.operations as f64 / outcome.operations_per_second;
    assert!((duration..start.elapsed()).contains(&Duration::from_secs_f64(seconds)));
}

#[test]
fn a_median_hides_no_fault_and_no_missed_pace() {
    let mut samples = vec![run(SMALL, "tickwheel-core"); 3];
    for (sample, cost) in samples.iter_mut().zip([9.0, 1.0, 2.0]) {
        sample.ns_per_operation = cost;
    }
    samples[0].faults.early = 1;
    (samples[0].pace.missed, samples[0].pace.achieved) = (true, 3.0);
    let median = Outcome::median(&samples);
    assert_eq!(median.ns_per_operation, 2.0);
    assert_eq!((median.faults.early, median.pace.missed), (1, true));
}

/// Panics on the thread that has two timers: when it is made, or else at its first move.
struct Panics<const WHEN_MADE: bool>(usize);

impl<const WHEN_MADE: bool> Contender for Panics<WHEN_MADE> {
    const NAME: &'static str = "panics";
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        assert!(!WHEN_MADE || setup.timers != 2, "the contender's own");
        Panics(setup.timers)
    }
    fn arm(&mut self, _: usize, _: u64) {}
    fn reschedule(&mut self, _: usize, _: u64) {
        assert!(self.0 != 2, "the contender's own");
    }
    fn cancel(&mut self, _: usize) {}
    fn expire(&mut self, _: u64, _: &mut Vec<usize>) {}
}

#[test]
fn a_panic_on_one_of_two_threads_ends_the_run_at_once() {
    let workload = Workload {
        timers: 3,
        threads: 2,
        duration: Duration::from_secs(60),
        ..SMALL
    };
    for entrant in [
        Entrant::of::<Panics<true>>(),
        Entrant::of::<Panics<false>>(),
    ] {
        let run = std::thread::spawn(move || workload.run(entrant, &|done| assert!(done < 1.0)));
        let panic = run.join().unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"the contender's own"));
    }
}
