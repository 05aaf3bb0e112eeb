//! The seam for adapters: a driver turned by hand, or by an alarm.

use std::future::{pending, ready};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tickwheel::driver::{Alarm, Clock, Driver, WeakTimer};
use tickwheel::{Instant, Sleep};

use crate::by_hand::{ByHand, CountingClock, Task};
use crate::probe::{ms, poll, waker};

const HOUR: Duration = Duration::from_secs(3_600);

/// How long to wait for what must happen, before calling it a hang.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
fn wait_with(waker: &Waker, sleep: &mut Sleep) {
    assert!(poll(sleep, waker).is_pending());
}

#[test]
fn a_turn_says_when_to_come_back_and_wakes_nothing_early() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    assert_eq!(by_hand.driver.turn(), None);
    let mut nap = by_hand.timer.sleep(HOUR);
    task.wait_on(&mut nap);
    assert_eq!(by_hand.driver.turn(), nap.when());

    by_hand.pass(HOUR - Duration::from_nanos(1));
    assert_eq!(task.wakes(), 0);
    by_hand.pass(Duration::from_nanos(1));
    assert_eq!((task.wakes(), task.wakers_held()), (1, 0));
    assert_eq!(by_hand.driver.turn(), None);
}

#[test]
fn the_owner_is_told_only_of_a_deadline_before_its_next_turn() {
    let (ByHand { owner, timer, .. }, task) = (&ByHand::new(), Task::default());
    let [mut first, mut later] = [50, 90].map(|limit| timer.sleep(ms(limit)));
    task.wait_on(&mut first);
    assert_eq!(owner.wakes(), 1);
    task.wait_on(&mut later);
    first.reschedule_in(ms(70));
    assert!(task.poll(&mut timer.timeout(ms(1), ready(()))).is_ready());
    assert_eq!(owner.wakes(), 1);
    later.reschedule_in(ms(10));
    assert_eq!((owner.wakes(), task.wakes()), (2, 0));
}

#[test]
fn a_deadline_that_has_come_is_due_before_the_driver_turns() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let mut naps = [ms(5), HOUR].map(|limit| by_hand.timer.sleep(limit));
    naps.iter_mut().for_each(|nap| task.wait_on(nap));
    by_hand.clock.advance(HOUR);
    assert!(naps.iter_mut().all(|nap| task.poll(nap).is_ready()));
}

#[test]
fn a_block_that_overruns_expires_at_its_first_wait_though_the_driver_is_overdue() {
    for limit in [ms(5), ms(999), ms(1_000), HOUR] {
        let (ByHand { clock, timer, .. }, task) = (&ByHand::new(), Task::default());
        let mut earlier = timer.sleep(ms(1));
        task.wait_on(&mut earlier);
        let mut block = Box::pin(timer.timeout(limit, async {
            clock.advance(2 * limit);
            pending::<()>().await
        }));
        assert!(matches!(task.poll(&mut block), Poll::Ready(Err(_))));
    }
}

/// A native timer that the test rings.
#[derive(Clone, Default)]
struct Bell {
    clock: CountingClock,
    set: Arc<Mutex<Option<(Instant, Waker)>>>,
}

impl Alarm for Bell {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let is_past = when <= self.clock.now();
        *self.set.lock().unwrap() = (!is_past).then(|| (when, cx.waker().clone()));
        if is_past {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl Bell {
    fn with_driver() -> (Bell, Driver) {
        let bell = Bell::default();
        let driver = Driver::with_alarm(bell.clock.clone(), bell.clone());
        (bell, driver)
    }

    /// Goes to each time that it is set to, until it isn't set again. Returns how often it rang.
    fn ring_out(&self) -> usize {
        let rings = std::iter::from_fn(|| self.set.lock().unwrap().take());
        let ring = |(when, waker): (Instant, Waker)| {
            self.clock.advance(when - self.clock.now());
            waker.wake();
        };
        rings.take(10_000).map(ring).count()
    }
}

#[test]
fn a_lone_sleep_rings_the_alarm_once() {
    for limit in [Duration::from_nanos(1), ms(300), HOUR, 1_000 * HOUR] {
        let ((bell, driver), task) = (Bell::with_driver(), Task::default());
        let mut nap = driver.timer().sleep(limit);
        task.wait_on(&mut nap);
        assert_eq!((bell.ring_out(), task.wakes()), (1, 1));
        assert_eq!(Some(bell.clock.now()), nap.when());
    }
}

#[test]
fn after_the_last_timer_is_cancelled_the_alarm_rings_at_most_once() {
    let ((bell, driver), task) = (Bell::with_driver(), Task::default());
    let arm = |limit| {
        let mut nap = driver.timer().sleep(limit);
        task.wait_on(&mut nap);
        nap
    };
    // Each thread has a wheel of its own.
    let on_a_thread = |limit| std::thread::scope(|s| s.spawn(|| arm(limit)).join().unwrap());
    let limits = (0..34).rev().map(|bit| ms(1 << bit));
    drop(
        limits
            .flat_map(|limit| [arm(limit), on_a_thread(limit)])
            .collect::<Vec<_>>(),
    );
    assert!(bell.ring_out() <= 1);
    assert_eq!((driver.turn(), task.wakes()), (None, 0));
}

#[test]
fn a_waker_that_panics_costs_no_other_its_wake() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let [mut before, mut faulty, mut after, mut much_later] =
        [1, 2, 3, 100].map(|limit| by_hand.timer.sleep(ms(limit)));
    wait_with(&waker(|| panic!("on purpose")), &mut faulty);
    for nap in [&mut before, &mut after, &mut much_later] {
        task.wait_on(nap);
    }
    by_hand.pass(ms(3));
    assert_eq!(task.wakes(), 2);
    by_hand.pass(ms(97));
    assert_eq!(task.wakes(), 3);
}

/// Uses the wheel when it is dropped, which would deadlock under the wheel's lock.
struct UsesTheWheel(tickwheel::Timer, Arc<AtomicUsize>);

impl Drop for UsesTheWheel {
    fn drop(&mut self) {
        Task::default().wait_on(&mut self.0.sleep(HOUR));
        self.1.fetch_add(1, SeqCst);
    }
}

#[test]
fn wakers_are_woken_and_dropped_outside_the_locks() {
    let (done, is_done) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let (by_hand, uses) = (ByHand::new(), Arc::new(AtomicUsize::new(0)));
        let mut naps = [(); 3].map(|()| by_hand.timer.sleep(ms(1)));
        for nap in &mut naps {
            let on_drop = UsesTheWheel(by_hand.timer.clone(), uses.clone());
            let on_wake = move || drop(UsesTheWheel(on_drop.0.clone(), on_drop.1.clone()));
            wait_with(&waker(on_wake), nap);
        }
        let [cancelled, mut taken_over, _fired] = naps;
        drop(cancelled);
        wait_with(Waker::noop(), &mut taken_over);
        by_hand.pass(ms(1));
        done.send(uses.load(SeqCst))
    });
    assert_eq!(is_done.recv_timeout(PATIENCE), Ok(3 + 1));
}

#[test]
fn a_turn_lets_go_of_the_lock_after_a_bounded_batch() {
    let (by_hand, naps) = (ByHand::new(), Arc::new(Mutex::new(Vec::<Sleep>::new())));
    let wakes = Arc::new(AtomicUsize::new(0));
    let (all, count) = (naps.clone(), wakes.clone());
    // Whatever is woken after the first wake has cancelled them all was taken out with it.
    let cancel_all = waker(move || {
        count.fetch_add(1, SeqCst);
        all.lock().unwrap().clear();
    });
    for _ in 0..20_000 {
        let mut nap = by_hand.timer.sleep(ms(1));
        wait_with(&cancel_all, &mut nap);
        naps.lock().unwrap().push(nap);
    }
    by_hand.pass(ms(1));
    assert!((1..=1_024).contains(&wakes.load(SeqCst)), "{wakes:?}");
}

#[test]
fn only_the_waker_of_the_latest_poll_is_kept() {
    let (by_hand, [old, new]) = (ByHand::new(), <[Task; 2]>::default());
    let mut nap = by_hand.timer.sleep(ms(1));
    let mut block = by_hand.timer.timeout(ms(1), pending::<()>());
    let mut scope = by_hand.timer.idle(ms(1)).scope(|_| pending::<()>());
    let mut ticks = by_hand.timer.interval_at(nap.when(), HOUR);
    let mut queue = by_hand.timer.delay_queue();
    queue.insert(ms(1), ());
    for task in [&new, &old, &new] {
        task.wait_on(&mut nap);
        task.wait_on(&mut block);
        task.wait_on(&mut scope);
        task.wait_on(&mut ticks.tick());
        task.wait_on(&mut futures::StreamExt::next(&mut queue));
    }
    by_hand.pass(ms(1));
    assert_eq!((old.wakes(), old.wakers_held(), new.wakes()), (0, 0, 5));
}

#[test]
fn a_handle_that_outlives_its_block_keeps_no_waker() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let mut block = by_hand
        .timer
        .idle(HOUR)
        .total(HOUR)
        .scope(|_| pending::<()>());
    let _deadline = block.deadline();
    task.wait_on(&mut block);
    drop(block);
    assert_eq!((task.wakers_held(), by_hand.driver.turn()), (0, None));
}

#[test]
fn a_weak_timer_lasts_as_long_as_its_driver() {
    let ByHand { driver, timer, .. } = ByHand::new();
    let weak = WeakTimer::new(&timer);
    assert_eq!(weak.upgrade().map(|timer| timer.now()), Some(timer.now()));
    drop(driver);
    assert!(weak.upgrade().is_none());
}
