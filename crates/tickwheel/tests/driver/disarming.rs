//! Telling an alarm that nothing is armed.

use std::sync::{Arc, Barrier};
use std::task::{Context, Poll, Waker};
use std::thread;

use parking_lot::Mutex;
use tickwheel::Instant;
use tickwheel::driver::{Alarm, Driver};

use crate::event_loop::{EventLoop, Machine, START, YEAR};
use crate::probe::{Probe, armed, ms, poll};
use Call::{Disarm, Set};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    /// To so many milliseconds after the start.
    Set(u128),
    Disarm,
}

#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<Call>>>);

impl Calls {
    fn take(&self) -> Vec<Call> {
        std::mem::take(&mut self.0.lock())
    }
}

struct LoggingAlarm {
    machine: Machine,
    calls: Calls,
    disarms_wanted: usize,
}

impl Alarm for LoggingAlarm {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        self.calls.0.lock().push(Set((when - START).as_millis()));
        self.machine.poll_until(when, cx)
    }

    fn disarm(&mut self) -> bool {
        self.calls.0.lock().push(Disarm);
        self.machine.state().wait = None;
        self.disarms_wanted -= 1;
        self.disarms_wanted > 0
    }
}

fn wanting(disarms_wanted: usize) -> (EventLoop, Calls) {
    let (machine, calls) = (Machine::new(), Calls::default());
    let alarm = LoggingAlarm {
        machine: machine.clone(),
        calls: calls.clone(),
        disarms_wanted,
    };
    let driver = Driver::with_alarm(machine.clone(), alarm);
    assert_eq!(calls.take(), [Disarm]);
    (EventLoop::new(machine, driver), calls)
}

#[test]
fn only_the_last_cancellation_disarms_the_alarm() {
    let (event_loop, calls) = wanting(usize::MAX);
    let here = event_loop.probe(10);
    let there = thread::scope(|threads| threads.spawn(|| event_loop.probe(20)).join().unwrap());
    drop(here);
    assert_eq!(calls.take(), [Set(10)]);
    drop(there);
    assert_eq!(calls.take(), [Disarm]);
}

#[test]
fn a_later_deadline_sets_a_disarmed_alarm_again() {
    let (event_loop, calls) = wanting(usize::MAX);
    drop(event_loop.probe(10));
    let mut later = event_loop.probe(30);
    event_loop.run(YEAR);
    later.assert_fired(ms(0));
    assert_eq!(calls.take(), [Set(10), Disarm, Set(30), Disarm]);
}

#[test]
fn a_wait_with_no_deadline_does_not_count_as_armed() {
    let (event_loop, calls) = wanting(usize::MAX);
    let mut endless = event_loop.timer.sleep_until(None);
    assert!(poll(&mut endless, Waker::noop()).is_pending());
    drop(event_loop.probe(10));
    assert_eq!(calls.take(), [Set(10), Disarm]);
    drop(endless);
    assert_eq!(calls.take(), []);
}

#[test]
fn an_alarm_that_declines_is_left_alone_by_cancellations() {
    let (event_loop, calls) = wanting(1);
    (10..20).for_each(|millis| drop(event_loop.probe(millis)));
    event_loop.run(YEAR);
    assert_eq!(calls.take(), [Set(10)]);
}

#[test]
fn an_alarm_can_decline_later() {
    let (event_loop, calls) = wanting(2);
    (10..20).for_each(|millis| drop(event_loop.probe(millis)));
    assert_eq!(calls.take(), [Set(10), Disarm, Set(11)]);
}

#[test]
fn a_cancellation_never_disarms_the_alarm_for_a_deadline_that_races_it() {
    const ROUNDS: u64 = 2_000;
    let (event_loop, _calls) = wanting(usize::MAX);
    let (timer, barrier) = (&event_loop.timer, Barrier::new(2));
    let lost = thread::scope(|threads| {
        threads.spawn(|| {
            for _ in 0..ROUNDS {
                let doomed = armed(timer, START + YEAR, Waker::noop());
                barrier.wait();
                drop(doomed);
                barrier.wait();
                barrier.wait();
            }
        });
        let is_lost = |&round: &u64| {
            barrier.wait();
            let mut probe = Probe::at(timer, START + ms(round));
            barrier.wait();
            event_loop.run(ms(1));
            barrier.wait();
            probe.wakes().is_empty() || !probe.is_ready()
        };
        (1..=ROUNDS).filter(is_lost).count()
    });
    assert_eq!(lost, 0);
}
