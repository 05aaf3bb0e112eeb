//! More timers than slots. `sizing` has random programs of the same kind.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use fastrand::Rng;
use tickwheel_embedded::Sleep;

use crate::board::{Board, forever, ms};
use crate::task::Task;

#[test]
fn with_more_tasks_than_slots_each_ends_on_its_tick_and_overflows_are_counted() {
    let board = Board::<1>::new();
    let mut holder = Task::waiting(board.timer.sleep_until(100));
    assert_eq!((board.timer.available(), board.timer.overflows()), (0, 0));
    let mut sleep = Task::waiting(board.timer.sleep_until(5));
    let mut timeout = Task::waiting(board.timer.timeout_at(5, forever()));
    assert_eq!(board.timer.overflows(), 1);

    for now in 1..5 {
        board.go_to(now);
        assert!(sleep.run().is_pending() && timeout.run().is_pending());
    }
    assert_eq!(board.timer.overflows(), 9);
    board.go_to(5);
    assert!(sleep.run().is_ready());
    assert!(matches!(timeout.run(), Poll::Ready(Err(_))));
    assert_eq!(board.finish(&mut holder), ((), 100));
}

#[test]
fn an_evicted_sleep_can_be_moved_or_dropped_without_touching_the_new_owner() {
    let board = Board::<1>::new();
    let mut moved = Task::waiting(board.timer.sleep_until(100));
    let dropped = Task::waiting(board.timer.sleep_until(100));
    let mut owner = Task::waiting(board.timer.sleep_until(50));
    assert!(moved.is_woken() && dropped.is_woken());
    moved.future.reschedule(60);
    drop(dropped);
    assert!(!owner.is_woken());
    assert_eq!(board.finish(&mut owner), ((), 50));
    assert_eq!(board.finish(&mut moved), ((), 60));
}

#[test]
fn a_task_gets_a_slot_from_one_that_has_several() {
    let board = Board::<3>::new();
    let mut sleeps = [100, 200, 300].map(|when| board.timer.sleep_until(when));
    let mut greedy = Task::waiting(poll_fn(|cx| {
        let polls = sleeps.each_mut().map(|sleep| poll(sleep, cx.waker()));
        if polls.iter().all(Poll::is_ready) {
            return Poll::Ready(());
        }
        Poll::Pending
    }));
    let mut others = [10, 20].map(|when| Task::waiting(board.timer.sleep_until(when)));
    assert!(greedy.run().is_pending() && !greedy.is_woken());
    assert!(!others.iter().any(Task::is_woken));
    assert_eq!(others.each_mut().map(|task| board.finish(task).1), [10, 20]);
    assert_eq!(board.finish(&mut greedy), ((), 300));
    assert_eq!(board.timer.overflows(), 0);
}

#[test]
fn a_sleep_takes_the_slot_of_an_interval_that_is_no_longer_awaited() {
    let board = Board::<1>::new();
    let mut interval = board.timer.interval_at(10, ms(10));
    let mut task = Task::waiting(async {
        _ = board.timer.timeout_at(5, interval.tick()).await;
        board.timer.sleep_until(1_000).await;
    });
    for now in [5, 10] {
        board.go_to(now);
        assert!(task.run().is_pending() && !task.is_woken());
    }
    assert_eq!(board.finish(&mut task), ((), 1_000));
    assert_eq!(board.timer.overflows(), 0);
}

#[test]
fn a_scope_takes_a_slot_from_a_task_that_has_several() {
    let board = Board::<2>::new();
    let mut task = Task::waiting(board.timer.timeout_at(90, board.work(50)));
    let (block, _deadline) = board.watched(10, forever());
    assert!(task.run().is_pending() && !task.is_woken());
    assert!(matches!(board.finish(&mut Task::new(block)), (Err(_), 10)));
    assert_eq!(board.finish(&mut task), (Ok(()), 50));
    assert_eq!(board.timer.overflows(), 0);
}

#[test]
fn a_scope_is_refused_the_last_slot_before_its_body_is_called() {
    let board = Board::<2>::new();
    let first = board.watched(10, forever());
    let mut called = false;
    let refused = board.timer.scope(None, |_| {
        called = true;
        forever()
    });
    let message = refused.unwrap_err().to_string();
    assert!(message.contains("slots are in use") && !called);
    assert_eq!((board.timer.overflows(), board.timer.available()), (1, 1));
    drop(first);
    assert!(board.timer.scope(None, |_| forever()).is_ok());
}

#[test]
fn a_timeout_around_sleeps_needs_one_slot() {
    let board = Board::<1>::new();
    let mut client = pin!(board.timer.timeout_at(10_000, async {
        for _ in 0..5 {
            board.work(1_000).await;
        }
    }));
    let mut polls = 0;
    let outcome = board.block_on(poll_fn(|cx| {
        polls += 1;
        client.as_mut().poll(cx)
    }));
    assert_eq!((outcome, polls), ((Ok(()), 5_000), 6));
}

/// Two sleeps that have been polled by one task. Only the first has a slot.
fn sharing(board: &Board<1>, deadlines: [u64; 2]) -> (Task<impl Future + use<>>, [Sleep; 2]) {
    let task = Task::waiting(forever());
    let mut sleeps = deadlines.map(|when| board.timer.sleep_until(when));
    for sleep in &mut sleeps {
        assert!(poll(sleep, &task.waker).is_pending());
    }
    assert!(!task.is_woken());
    (task, sleeps)
}

fn poll(sleep: &mut Sleep, waker: &Waker) -> Poll<()> {
    Pin::new(sleep).poll(&mut Context::from_waker(waker))
}

#[test]
fn a_shared_slot_wakes_its_task_at_the_earlier_deadline_however_either_moves() {
    type Move = fn(&mut [Sleep; 2]);
    let cases: [([u64; 2], Move); 6] = [
        ([30, 50], |_| {}),
        ([50, 30], |_| {}),
        ([50, 30], |[owner, _]| owner.reschedule(900)),
        ([50, 30], |[owner, _]| owner.reschedule(40)),
        ([50, 40], |[owner, _]| owner.reschedule(30)),
        ([50, 60], |[_, guest]| guest.reschedule(30)),
    ];
    for (deadlines, change) in cases {
        let board = Board::<1>::new();
        let (task, mut sleeps) = sharing(&board, deadlines);
        change(&mut sleeps);
        board.go_to(29);
        assert!(!task.is_woken());
        board.go_to(30);
        assert!(task.is_woken());
    }
}

#[test]
fn a_task_is_woken_when_the_slot_that_it_shared_goes() {
    let changes: [fn(Sleep) -> Option<Sleep>; 3] = [
        |_dropped| None,
        |mut endless| {
            endless.reschedule(None);
            Some(endless)
        },
        |mut handed_on| {
            assert!(poll(&mut handed_on, Waker::noop()).is_pending());
            Some(handed_on)
        },
    ];
    for change in changes {
        let board = Board::<1>::new();
        let (task, [owner, _guest]) = sharing(&board, [30, 50]);
        let _owner = change(owner);
        assert!(task.is_woken());
    }
}

#[test]
fn many_sleeps_of_one_task_end_on_their_ticks_in_two_slots() {
    for seed in 0..100 {
        let (board, mut rng) = (Board::<2>::new(), Rng::with_seed(seed));
        let sleeps = (0..20).map(|_| board.timer.sleep_until(rng.u64(1..5_000)));
        let (mut sleeps, mut polls) = (Vec::from_iter(sleeps), 0);
        let mut task = Task::new(poll_fn(|cx| {
            polls += 1;
            assert!(polls < 200, "seed {seed}: it spins");
            let now = board.timer.now();
            rng.shuffle(&mut sleeps);
            sleeps.retain_mut(|sleep| {
                assert!(sleep.when() >= Some(now), "seed {seed}: late");
                poll(sleep, cx.waker()).is_pending()
            });
            match (rng.u8(0..8), sleeps.len()) {
                (_, 0) => return Poll::Ready(()),
                (0..3, _) => sleeps[0].reschedule(now + rng.u64(1..5_000)),
                (3, 2..) => drop(sleeps.remove(0)),
                _ => {}
            }
            Poll::Pending
        }));
        board.finish(&mut task);
    }
}
