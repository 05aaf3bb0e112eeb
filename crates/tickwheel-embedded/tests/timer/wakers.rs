//! Any waker works, and none of its code runs in the timer's critical section.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Wake, Waker};

use crate::board::{Board, board, forever};
use crate::task::Task;

fn poll<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

type Hook = Box<dyn Fn(&'static str) + Sync>;

/// A waker that calls `hook` with "clone", "wake" or "drop".
fn hooked(hook: impl Fn(&'static str) + Sync + 'static) -> Waker {
    fn call(data: *const (), event: &'static str) -> RawWaker {
        // SAFETY: the pointer is the leaked `Hook` below.
        (unsafe { &*data.cast::<Hook>() })(event);
        RawWaker::new(data, &VTABLE)
    }
    static VTABLE: RawWakerVTable = RawWakerVTable::new(
        |data| call(data, "clone"),
        |data| _ = call(data, "wake"),
        |data| _ = call(data, "wake"),
        |data| _ = call(data, "drop"),
    );
    let hook: &'static Hook = Box::leak(Box::new(Box::new(hook) as Hook));
    // SAFETY: the table expects a `Hook` that lives for ever, and it is `Sync`.
    unsafe { Waker::new(std::ptr::from_ref(hook).cast(), &VTABLE) }
}

#[test]
fn wakers_are_cloned_woken_and_dropped_outside_the_critical_section() {
    let board = Board::<2>::new();
    let scope = board.watched(u64::MAX, forever());
    let (timer, events) = (board.timer, Arc::new(Mutex::new(Vec::new())));
    let seen = events.clone();
    let waker = hooked(move |event| {
        // Inside the section the timer's state is borrowed, and this would panic.
        timer.available();
        events.lock().unwrap().push(event);
    });
    let take = || std::mem::take(&mut *seen.lock().unwrap()).join(" ");
    let waiting = |when| {
        let mut sleep = timer.sleep_until(when);
        assert!(poll(&mut sleep, &waker).is_pending());
        sleep
    };

    let mut sleep = waiting(10);
    assert!(poll(&mut sleep, &waker).is_pending());
    assert_eq!(take(), "clone clone drop", "replaced");
    drop(waiting(10));
    assert_eq!(take(), "clone drop clone drop", "sharing a slot");
    board.go_to(10);
    drop(sleep);
    assert_eq!(take(), "wake", "due");
    let evicted = waiting(20);
    drop((Task::waiting(timer.sleep_until(20)), evicted));
    assert_eq!(take(), "clone wake", "evicted by a sleep");
    drop(waiting(20));
    assert_eq!(take(), "clone drop", "cancelled");
    board.go_to(20);
    waiting(30).reschedule(0);
    assert_eq!(take(), "clone wake", "moved into the past");

    let mut sleep = waiting(30);
    board.alarm().set_now(30);
    assert!(poll(&mut sleep, &waker).is_ready());
    assert_eq!(
        take(),
        "clone clone drop drop",
        "polled before the interrupt"
    );
    timer.on_alarm();

    drop(scope);
    let (block, handle) = board.watched(40, forever());
    assert!(poll(&mut Box::pin(block), &waker).is_pending());
    assert_eq!(take(), "clone drop", "outlived by a handle");
    drop(handle);

    let _both_slots = [waiting(50), waiting(50)];
    let _scope = board.watched(40, forever());
    assert_eq!(take(), "clone clone wake", "evicted by a scope");
}

#[test]
fn only_the_waker_of_the_latest_poll_is_woken() {
    let board = board();
    let mut sleep = board.timer.sleep_until(10);
    let [first, second] = [(); 2].map(|()| Task::waiting(forever()));
    assert!(poll(&mut sleep, &first.waker).is_pending());
    assert!(poll(&mut sleep, &second.waker).is_pending());
    board.go_to(10);
    assert!(!first.is_woken() && second.is_woken());
}

#[test]
fn an_interrupt_between_a_polls_clock_read_and_its_arming_loses_nothing() {
    for already_waiting in [false, true] {
        let board = board();
        let mut sleep = board.timer.sleep_until(10);
        if already_waiting {
            assert!(poll(&mut sleep, Waker::noop()).is_pending());
        }
        let woken = Arc::new(AtomicBool::new(false));
        let flag = woken.clone();
        let waker = hooked(move |event| match event {
            "clone" => board.go_to(10),
            "wake" => flag.store(true, SeqCst),
            _ => {}
        });
        assert!(poll(&mut sleep, &waker).is_ready() || woken.load(SeqCst));
    }
}

#[test]
fn code_that_preempts_the_interrupt_can_move_deadlines() {
    struct Preempt<F>(F);
    impl<F: Fn() + Send + Sync + 'static> Wake for Preempt<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    for (moved_to, ends_at) in [(0, 10), (10, 10), (11, 11), (5_000, 5_000)] {
        let board = board();
        let (block, deadline) = board.watched(900, forever());
        let mut task = Task::waiting(block);
        let waker = Arc::new(Preempt(move || deadline.reschedule(moved_to).unwrap()));
        let mut first = board.timer.sleep_until(10);
        assert!(poll(&mut first, &waker.into()).is_pending());
        assert_eq!(board.finish(&mut task).1, ends_at);
    }
}
