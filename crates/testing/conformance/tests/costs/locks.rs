//! What takes no lock: it must finish while another thread is stopped with the wheel locked.

use std::future::{pending, ready};
use std::sync::{Barrier, mpsc};
use std::thread;

use conformance::Task;
use futures::{AsyncReadExt, FutureExt, StreamExt, stream};
use tickwheel::{ManualClock, Timer};

use crate::allocator::trap_next_allocation;
use crate::{HOUR, PATIENCE, ms};

/// Its driver has one wheel, which all threads share.
fn timer() -> Timer {
    ManualClock::new().timer()
}

/// A wheel grows under its lock, so a thread that is trapped in that allocation holds it.
#[track_caller]
fn assert_takes_no_lock(timer: &Timer, f: impl FnOnce() + Send) {
    let trap: &Barrier = Box::leak(Box::new(Barrier::new(2)));
    let (task, mut control) = (Task::default(), timer.sleep(2 * HOUR));
    task.wait_on(&mut control);
    let mut sleeps: Vec<_> = (0..10_000).map(|_| timer.sleep(3 * HOUR)).collect();

    let (finished, is_finished) = mpsc::channel();
    let (in_time, was_locked) = thread::scope(|threads| {
        threads.spawn(|| {
            trap_next_allocation(trap);
            sleeps.iter_mut().for_each(|nap| task.wait_on(nap));
        });
        trap.wait();
        let moving_earlier = threads.spawn(|| control.reschedule_in(HOUR));
        threads.spawn(move || {
            f();
            finished.send(())
        });
        let in_time = is_finished.recv_timeout(PATIENCE).is_ok();
        thread::sleep(ms(50));
        let was_locked = !moving_earlier.is_finished();
        trap.wait();
        (in_time, was_locked)
    });
    assert!(was_locked, "the trap didn't hold the wheel's lock");
    assert!(in_time, "it waited for the lock");
}

#[test]
fn moving_later_takes_no_lock() {
    let (timer, task) = (timer(), Task::default());
    let (mut nap, mut block) = (timer.sleep(ms(1)), timer.timeout(ms(1), pending::<()>()));
    let deadline = block.deadline();
    task.wait_on(&mut nap);
    task.wait_on(&mut block);
    assert_takes_no_lock(&timer, || {
        for limit in [Some(ms(2)), Some(HOUR), None] {
            nap.reschedule_in(limit);
            deadline.reschedule_in(limit).unwrap();
            task.wait_on(&mut nap);
            task.wait_on(&mut block);
        }
    });
}

#[test]
fn a_body_that_is_ready_at_once_never_touches_the_wheel() {
    let timer = timer();
    assert_takes_no_lock(&timer, || {
        let blocks = [
            timer.timeout(ms(1), ready(7)),
            timer.scope(ms(1), |_| ready(7)),
            timer.idle(ms(1)).total(HOUR).scope(|_| ready(7)),
        ];
        assert_eq!(
            blocks.map(FutureExt::now_or_never),
            [const { Some(Ok(7)) }; 3]
        );
    });
}

#[test]
fn a_wrapper_takes_no_lock_while_items_are_ready() {
    let (timer, task) = (timer(), Task::default());
    let (sender, receiver) = futures::channel::mpsc::unbounded();
    let mut has_waited = timer.idle(ms(1)).stream(receiver);
    task.wait_on(&mut has_waited.next());
    (0..3).for_each(|n| sender.unbounded_send(n).unwrap());
    assert_takes_no_lock(&timer, || {
        assert_eq!((&mut has_waited).take(3).count().now_or_never(), Some(3));
        let fresh = timer.idle(ms(1)).stream(stream::iter(0..3));
        assert_eq!(fresh.count().now_or_never(), Some(3));
        let mut io = timer.idle(ms(1)).io(futures::io::repeat(7));
        assert!(io.read_exact(&mut [0; 3]).now_or_never().unwrap().is_ok());
    });
}

#[test]
fn a_touch_takes_no_lock() {
    let (timer, task) = (timer(), Task::default());
    let mut handle = None;
    let mut block = timer.idle(ms(1)).scope(|activity| {
        handle = Some(activity.clone());
        std::future::poll_fn(move |_| {
            activity.touch();
            std::task::Poll::<()>::Pending
        })
    });
    task.wait_on(&mut block);
    assert_takes_no_lock(&timer, || {
        task.wait_on(&mut block);
        handle.unwrap().touch();
    });
}
