//! When a driver asks to be turned, and what a turn does.

use std::thread;
use std::time::Duration;

use crate::event_loop::{EventLoop, START, YEAR};
use crate::probe::{Probe, armed, ms, waker};

/// A probe on another wheel than the last one's.
fn probe_from_a_new_thread(event_loop: &EventLoop, millis: u64) -> Probe {
    thread::scope(|scope| scope.spawn(|| event_loop.probe(millis)).join().unwrap())
}

#[test]
fn a_turn_gives_the_earliest_deadline_of_any_thread() {
    let event_loop = EventLoop::turned_by_hand();
    assert_eq!(event_loop.driver.turn(), None);
    let mut probes = Vec::new();
    for millis in (1..=40).rev() {
        probes.push(probe_from_a_new_thread(&event_loop, millis));
        assert_eq!(event_loop.driver.turn(), Some(START + ms(millis)));
    }
    event_loop.run(YEAR);
    probes
        .iter_mut()
        .for_each(|probe| probe.assert_fired(ms(0)));
    assert_eq!(event_loop.driver.turn(), None);
}

#[test]
fn one_turn_fires_all_that_is_due_on_every_wheel() {
    let event_loop = EventLoop::turned_by_hand();
    let mut probes: Vec<_> = (0..1_000).map(|n| event_loop.probe(1 + n % 10)).collect();
    probes.extend((0..40).map(|_| probe_from_a_new_thread(&event_loop, 10)));
    event_loop.machine.state().reading += ms(10);
    assert_eq!(event_loop.driver.turn(), None);
    probes
        .iter_mut()
        .for_each(|probe| probe.assert_fired(ms(9)));
}

#[test]
fn the_owner_is_told_only_of_a_deadline_earlier_than_its_plan() {
    let event_loop = EventLoop::turned_by_hand();
    let mut probes = Vec::new();
    for (millis, is_told) in [(20, true), (30, false), (20, false), (10, true)] {
        probes.push(probe_from_a_new_thread(&event_loop, millis));
        assert_eq!(event_loop.machine.state().wait.take().is_some(), is_told);
    }
}

#[test]
fn after_its_last_timer_is_cancelled_a_driver_wakes_at_most_once_more() {
    for event_loop in EventLoop::of_each_kind() {
        let probes = [10, 20, 30, 40].map(|n| probe_from_a_new_thread(&event_loop, n));
        event_loop.run(ms(1));
        event_loop.machine.state().rings = 0;
        drop(probes);
        event_loop.run(10 * YEAR);
        assert!(event_loop.machine.state().rings <= 1);
    }
}

#[test]
fn a_panicking_waker_does_not_end_the_turn() {
    for event_loop in EventLoop::of_each_kind() {
        let mut before = event_loop.probe(10);
        let panics = waker(|| panic!("a faulty waker"));
        let _faulty = armed(&event_loop.timer, START + ms(10), &panics);
        let mut after = event_loop.probe(10);
        event_loop.run(ms(10));
        before.assert_fired(ms(0));
        after.assert_fired(ms(0));
    }
}

#[test]
fn a_later_deadline_does_not_hide_an_earlier_one_on_its_wheel() {
    for event_loop in EventLoop::of_each_kind() {
        let pair = |n: u64| [1 + n * 7 % 20, 100 + n].map(|millis| event_loop.probe(millis));
        let on_a_new_thread = |n| thread::scope(|scope| scope.spawn(|| pair(n)).join().unwrap());
        let mut probes: Vec<_> = (0..20).flat_map(on_a_new_thread).collect();
        event_loop.run(YEAR);
        probes
            .iter_mut()
            .for_each(|probe| probe.assert_fired(ms(0)));
    }
}

#[test]
fn an_alarm_is_set_to_the_nanosecond() {
    let event_loop = EventLoop::with_alarm();
    let mut probe = Probe::at(&event_loop.timer, START + Duration::from_nanos(1));
    event_loop.run(YEAR);
    probe.assert_fired(ms(0));
}
