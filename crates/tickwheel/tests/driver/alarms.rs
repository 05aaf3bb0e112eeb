//! Native timers that are awkward, but within their contract.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use tickwheel::Instant;
use tickwheel::driver::{Alarm, Driver};

use crate::event_loop::{EventLoop, Machine, START, YEAR};
use crate::probe::{Probe, ms};

pub struct AlarmFn<F>(pub F);

impl<F: FnMut(Instant, &mut Context<'_>) -> Poll<()> + Send + 'static> Alarm for AlarmFn<F> {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        (self.0)(when, cx)
    }
}

pub fn with_alarm(
    mut alarm: impl FnMut(&mut Machine, Instant, &mut Context<'_>) -> Poll<()> + Send + 'static,
) -> EventLoop {
    let machine = Machine::new();
    let mut native = machine.clone();
    let alarm = AlarmFn(move |when, cx: &mut Context<'_>| alarm(&mut native, when, cx));
    EventLoop::new(machine.clone(), Driver::with_alarm(machine, alarm))
}

#[test]
fn a_wait_of_decades_is_made_a_year_at_a_time() {
    let event_loop = EventLoop::with_alarm();
    let mut probe = Probe::at(&event_loop.timer, START + 20 * YEAR);
    assert_eq!(event_loop.machine.state().wait, Some(YEAR));
    event_loop.run(30 * YEAR);
    probe.assert_fired(ms(0));
    assert_eq!(event_loop.machine.state().rings, 20);
}

#[test]
fn an_alarm_whose_time_passes_while_it_is_set_loses_nothing() {
    let event_loop = with_alarm(|machine, when, _| {
        machine.state().reading = when;
        Poll::Ready(())
    });
    event_loop.probe(10).assert_fired(ms(0));
}

#[test]
fn an_alarm_that_rings_while_it_is_set_loses_nothing() {
    let event_loop = with_alarm(|machine, when, cx| {
        machine.state().reading = when;
        cx.waker().wake_by_ref();
        Poll::Pending
    });
    event_loop.probe(10).assert_fired(ms(0));
}

#[test]
fn a_deadline_armed_while_the_alarm_is_set_takes_effect() {
    let waiting = Arc::new(Mutex::new(None::<Probe>));
    let to_move = waiting.clone();
    let event_loop = with_alarm(move |machine, when, cx| {
        if let Some(probe) = &mut *to_move.lock().unwrap() {
            probe.sleep.reschedule(START + ms(10));
        }
        machine.poll_until(when, cx)
    });
    let moved = event_loop.probe(30);
    *waiting.lock().unwrap() = Some(moved);
    let mut other = event_loop.probe(20);
    let mut moved = waiting.lock().unwrap().take().unwrap();
    event_loop.run(YEAR);
    moved.assert_fired(ms(0));
    other.assert_fired(ms(0));
}

#[test]
fn an_alarm_that_runs_ahead_of_the_clock_does_not_keep_the_thread() {
    const LEAD: Duration = ms(50);
    let mut calls = 0;
    let event_loop = with_alarm(move |machine, when, cx| {
        calls += 1;
        assert!(calls < 100, "the driver spins");
        machine.poll_until(when - LEAD, cx)
    });
    let mut probe = event_loop.probe(10);
    assert_eq!(probe.wakes(), []);
    event_loop.run(YEAR);
    probe.assert_fired(LEAD);
}

#[test]
fn turning_by_hand_sets_the_alarm_again() {
    let event_loop = EventLoop::with_alarm();
    let _probes = [10, 30].map(|millis| event_loop.probe(millis));
    event_loop.machine.state().reading += ms(10);
    _ = event_loop.driver.turn();
    assert_eq!(event_loop.machine.state().wait, Some(ms(20)));
}

/// An alarm that can be set only so far ahead.
struct ShortAlarm(Machine, Duration);

impl Alarm for ShortAlarm {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let ahead = when - self.0.state().reading;
        assert!(ahead <= self.1.min(YEAR), "set {ahead:?} ahead");
        self.0.poll_until(when, cx)
    }

    fn longest_wait(&self) -> Duration {
        self.1
    }
}

fn with_longest_wait(longest: Duration) -> EventLoop {
    let machine = Machine::new();
    let alarm = ShortAlarm(machine.clone(), longest);
    EventLoop::new(machine.clone(), Driver::with_alarm(machine, alarm))
}

#[test]
fn a_long_wait_rings_once_for_each_step_that_the_alarm_can_hold() {
    let nanos = Duration::from_nanos;
    for (longest, wait, steps) in [
        (ms(100), ms(250), 3),
        (ms(100), ms(100), 1),
        (nanos(1), nanos(5), 5),
        (Duration::MAX, 2 * YEAR, 2),
    ] {
        let event_loop = with_longest_wait(longest);
        let mut probe = Probe::at(&event_loop.timer, START + wait);
        event_loop.run(30 * YEAR);
        probe.assert_fired(ms(0));
        assert_eq!(event_loop.machine.state().rings, steps);
    }
}

#[test]
#[should_panic = "`longest_wait` must not be zero"]
fn an_alarm_that_can_hold_no_wait_is_refused() {
    with_longest_wait(Duration::ZERO);
}
