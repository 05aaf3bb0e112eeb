//! Clocks that misbehave. "On time" is by the timer's own clock.

use std::time::Duration;

use tickwheel::Instant;

use crate::event_loop::{EventLoop, START, YEAR};
use crate::probe::{Probe, ms};

const HOUR: Duration = Duration::from_secs(3_600);

#[test]
fn a_clock_that_stands_still_fires_nothing_until_it_goes_on() {
    for event_loop in EventLoop::of_each_kind() {
        let mut probes = [10, 20, 5_000].map(|millis| event_loop.probe(millis));
        event_loop.stall(ms(1_000));
        for probe in &mut probes {
            assert!(probe.wakes().is_empty() && !probe.is_ready());
        }
        assert!(
            event_loop.machine.state().rings <= 101,
            "one for each 10 ms"
        );

        event_loop.run(HOUR);
        probes
            .iter_mut()
            .for_each(|probe| probe.assert_fired(ms(0)));
    }
}

#[test]
fn a_deadline_equal_to_a_stopped_clock_is_due() {
    for event_loop in EventLoop::of_each_kind() {
        let mut probe = event_loop.probe(0);
        event_loop.stall(ms(0));
        probe.assert_fired(ms(0));
    }
}

#[test]
fn a_clock_that_steps_back_fires_nothing_early_or_twice() {
    for event_loop in EventLoop::of_each_kind() {
        let mut probes = Vec::from([10, 20, 30].map(|millis| event_loop.probe(millis)));
        event_loop.run(ms(10));
        event_loop.machine.state().reading -= ms(2_000);
        assert_eq!(event_loop.timer.now(), START + ms(10));
        probes[0].assert_fired(ms(0));

        probes.push(event_loop.probe(5_000));
        event_loop.run(ms(1_000));
        assert!(probes[1].wakes().is_empty() && !probes[1].is_ready());
        event_loop.run(HOUR);
        probes
            .iter_mut()
            .for_each(|probe| probe.assert_fired(ms(0)));
    }
}

#[test]
fn a_deadline_moved_into_the_past_does_not_wait_for_a_clock_that_stepped_back() {
    for event_loop in EventLoop::of_each_kind() {
        let [_turns_the_driver, mut moved] = [10, 20].map(|millis| event_loop.probe(millis));
        event_loop.run(ms(10));
        event_loop.machine.state().reading -= HOUR;
        moved.sleep.reschedule(event_loop.timer.now());
        event_loop.run(ms(0));
        moved.assert_fired(ms(0));
    }
}

#[test]
fn a_clock_that_jumps_years_fires_what_it_passed_and_keeps_the_rest() {
    for event_loop in EventLoop::of_each_kind() {
        let probe = |after| Probe::at(&event_loop.timer, START + after);
        let mut passed = [ms(1), HOUR, YEAR, 30 * YEAR].map(probe);
        let mut ahead = [30 * YEAR + HOUR, 40 * YEAR].map(probe);
        event_loop.run(ms(0));
        event_loop.machine.state().reading += 30 * YEAR;
        event_loop.run(ms(1));
        for probe in &mut passed {
            assert_eq!(probe.wakes(), [START + 30 * YEAR + ms(1)]);
            assert!(probe.is_ready());
        }

        let mut fresh = probe(30 * YEAR + ms(10_000));
        event_loop.run(20 * YEAR);
        fresh.assert_fired(ms(0));
        ahead.iter_mut().for_each(|probe| probe.assert_fired(ms(0)));
    }
}

#[test]
fn a_clock_at_the_end_of_time_fires_all_but_what_never_comes() {
    for event_loop in EventLoop::of_each_kind() {
        let mut finite = event_loop.probe(10);
        let mut never = Probe::at(&event_loop.timer, START + Duration::MAX);
        event_loop.machine.state().reading = Instant::from_nanos(u64::MAX);
        event_loop.run(HOUR);
        finite.assert_fired(Duration::MAX);
        assert!(never.wakes().is_empty() && !never.is_ready());
    }
}
