//! Puts a timer of your own through a workload: `cargo run --release --example own_timer`.

use lab::workload::Workload;
use lab::{Clock, Contender, Entrant, Pattern, Setup};
use std::time::Duration;

/// Keeps each deadline under its id, and looks at them all to find those that are due.
struct Scan(Vec<Option<u64>>);

impl Contender for Scan {
    const NAME: &'static str = "scan";
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        Scan(vec![None; setup.timers])
    }
    fn arm(&mut self, id: usize, when: u64) {
        self.0[id] = Some(when);
    }
    fn reschedule(&mut self, id: usize, when: u64) {
        self.0[id] = Some(when);
    }
    fn cancel(&mut self, id: usize) {
        self.0[id] = None;
    }
    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        for (id, deadline) in self.0.iter_mut().enumerate() {
            fired.extend(deadline.take_if(|when| *when <= now).map(|_| id));
        }
    }
}

fn main() {
    let workload = Workload {
        pattern: Pattern::Retransmits,
        timers: 100,
        threads: 1,
        duration: Duration::from_millis(10),
        visits: None,
        seed: 1,
    };
    let outcome = workload.run(Entrant::of::<Scan>(), &|_| {});
    assert!(outcome.fired > 0 && outcome.faults.is_empty());
    println!("{:.1} ns for each operation", outcome.ns_per_operation);
}

#[test]
fn it_fires_the_right_timers() {
    main();
}
