//! The lab's check of what fired: it passes a right timer, and names the fault of a wrong one.

use std::time::Duration;

use lab::workload::Workload;
use lab::{Clock, Contender, Entrant, Faults, Pattern, Setup, Trace, contenders};

const SOUND: u8 = 0;
const EARLY: u8 = 1;
const LATE: u8 = 2;
const REPEATS: u8 = 3;
const LOSES_ONE: u8 = 4;
const IGNORES_MOVES: u8 = 5;

struct List<const FLAW: u8>(Vec<Option<u64>>);

impl<const FLAW: u8> Contender for List<FLAW> {
    const NAME: &'static str = "list";
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        List(vec![None; setup.timers])
    }

    fn arm(&mut self, id: usize, when: u64) {
        self.0[id] = match FLAW {
            EARLY => Some(when.saturating_sub(5_000)),
            LATE => Some(when + 5_000),
            LOSES_ONE if id == 7 => None,
            _ => Some(when),
        };
    }

    fn reschedule(&mut self, id: usize, when: u64) {
        if FLAW != IGNORES_MOVES {
            self.arm(id, when);
        }
    }

    fn cancel(&mut self, id: usize) {
        self.0[id] = None;
    }

    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        for (id, deadline) in self.0.iter_mut().enumerate() {
            if deadline.take_if(|when| *when <= now).is_some() {
                fired.extend(std::iter::repeat_n(id, 1 + usize::from(FLAW == REPEATS)));
            }
        }
    }
}

fn faults(entrant: Entrant, pattern: Pattern) -> Faults {
    let workload = Workload {
        pattern,
        timers: 200,
        threads: 2,
        duration: Duration::from_nanos(1),
        visits: None,
        seed: 1,
    };
    let outcome = workload.run(entrant, &|_| {});
    assert!(outcome.operations > 0 && outcome.fired > 0);
    outcome.faults
}

fn faults_of<const FLAW: u8>() -> Faults {
    faults(Entrant::of::<List<FLAW>>(), Pattern::Heartbeats)
}

#[test]
fn every_bare_wheel_is_right_under_every_pattern() {
    use Pattern::{Expiry, Heartbeats, Requests, Retransmits};
    let mix = "later=1,earlier=1,cancel=1,expire=1".parse().unwrap();
    let wheels = contenders::ALL
        .iter()
        .filter(|entrant| entrant.clock == Clock::Virtual);
    for &entrant in wheels {
        for pattern in [Heartbeats, Requests, Retransmits, Expiry, Pattern::Mix(mix)] {
            let faults = faults(entrant, pattern);
            assert!(faults.is_empty(), "{}, {pattern:?}: {faults}", entrant.name);
        }
    }
}

#[test]
fn each_flaw_is_counted_as_what_it_is() {
    assert_eq!(faults_of::<SOUND>(), Faults::default());
    assert!(faults_of::<EARLY>().early > 0);
    assert!(faults_of::<LATE>().late > 0);
    assert!(faults_of::<REPEATS>().unarmed > 0);
    assert!(faults_of::<IGNORES_MOVES>().early > 0);
    assert_eq!(faults_of::<LOSES_ONE>().lost, 2, "one on each thread");
}

#[test]
fn a_replay_is_judged_too() {
    let mut csv = String::from("time_us,op,id,limit_us\n");
    for second in 0..20 {
        csv += &format!("{second}000000,arm,{second},10000000\n");
        csv += &format!("{second}500000,move,{second},20000000\n");
    }
    let trace = Trace::read(csv.as_bytes()).unwrap();
    let faults = |entrant| trace.replay(entrant, 1, &|_| {}).faults;
    assert_eq!(faults(Entrant::of::<List<SOUND>>()), Faults::default());
    assert!(faults(Entrant::of::<List<LATE>>()).late > 0);
    assert_eq!(faults(Entrant::of::<List<IGNORES_MOVES>>()).early, 20);
    assert_eq!(faults(Entrant::of::<List<LOSES_ONE>>()).lost, 1);
}

#[test]
fn only_a_fault_of_ours_ends_the_run() {
    let one_early = Faults {
        early: 1,
        ..Faults::default()
    };
    assert!(one_early.judge("tickwheel-core").is_err());
    assert!(Faults::default().judge("tickwheel-core").is_ok());
    assert!(one_early.judge("binary-heap").is_ok());
}
