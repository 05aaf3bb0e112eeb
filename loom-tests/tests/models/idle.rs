//! Activity against the end of an idle window.

use std::future::{Pending, pending, poll_fn};
use std::sync::Arc;
use std::task::Poll;

use loom::sync::Mutex;
use tickwheel::{Activity, Direction, ElapsedKind, Timeout};

use crate::rig::{Kind, Rig, Task, at, check, check_on, secs};

/// A `Busy` guard takes many more steps than a touch, so a third preemption would cost minutes.
fn check_guard(model: fn(Rig)) {
    check_on(&[Kind::Owner, Kind::Adapter], 2, model);
}

/// A scope with a window of 10 that has been polled once.
fn waiting_scope(rig: &Rig) -> (Task<Timeout<Pending<()>>>, Activity) {
    let mut handle = None;
    let scope = rig.timer.idle(secs(10)).scope(|activity| {
        handle = Some(activity);
        pending()
    });
    (rig.start(scope), handle.unwrap())
}

#[test]
fn a_touch_from_another_thread_or_the_expiry_wins() {
    check(|rig| {
        let (scope, activity) = waiting_scope(&rig);
        rig.tick(5);
        let (mut scope, touched_by) = rig.against_expiry(10, scope, move |rig| {
            activity.touch();
            rig.timer.now()
        });
        let end = rig.run(&mut scope).unwrap();
        // A touch at 5 gives 15, and one at 10 gives 20. Only one that ended at 10 can be too late.
        if touched_by == at(5) {
            assert_eq!(end, 15)
        } else {
            assert!([10, 15, 20].contains(&end))
        }
        let elapsed = scope.output().as_ref().unwrap_err();
        assert_eq!(elapsed.kind(), ElapsedKind::Idle);
        assert_eq!(elapsed.when(), at(end));
    });
}

#[test]
fn of_two_racing_touches_the_later_counts() {
    check(|rig| {
        let (mut scope, activity) = waiting_scope(&rig);
        let other = activity.clone();
        let touch_later = move |rig: &Rig| {
            rig.set_clock(5);
            other.touch();
        };
        rig.race(move |_| activity.touch(), touch_later);
        assert_eq!(rig.run(&mut scope), Some(15));
    });
}

#[test]
fn a_guard_that_is_taken_as_the_window_ends_holds_it_or_comes_too_late() {
    check_guard(|rig| {
        let (scope, activity) = waiting_scope(&rig);
        let take = move |rig: &Rig| (activity.busy(), rig.second());
        let (mut scope, (busy, taken_by)) = rig.against_expiry(10, scope, take);
        if scope.ended_at().is_some() {
            return assert_eq!(taken_by, 10);
        }
        assert_eq!(rig.run(&mut scope), None, "the guard didn't hold");
        rig.tick(30);
        drop(busy);
        assert_eq!(rig.run(&mut scope), Some(40));
    });
}

#[test]
fn a_guard_that_is_dropped_as_the_old_window_ends_starts_a_whole_one() {
    check_guard(|rig| {
        let (scope, activity) = waiting_scope(&rig);
        let busy = activity.busy();
        rig.tick(10);
        assert!(scope.flag.take());
        let (mut scope, ()) = rig.race(|_| scope.polled(), |_| drop(busy));
        assert_eq!(rig.run(&mut scope), Some(20));
    });
}

#[test]
fn of_two_guards_that_are_dropped_at_once_the_later_starts_the_window() {
    check_guard(|rig| {
        let (mut scope, activity) = waiting_scope(&rig);
        let (first, second) = (activity.busy(), activity.busy());
        assert_eq!(rig.run(&mut scope), None);
        let drop_later = |rig: &Rig| {
            rig.set_clock(15);
            drop(second);
        };
        rig.race(|_| drop(first), drop_later);
        assert_eq!(rig.run(&mut scope), Some(25));
    });
}

#[test]
fn a_write_as_the_window_ends_gives_the_reader_a_new_one_or_comes_too_late() {
    check(|rig| {
        let watchdog = Arc::new(Mutex::new(rig.timer.idle(secs(10)).watchdog()));
        let read_half = watchdog.clone();
        let reader = rig.start(poll_fn(move |cx| {
            read_half
                .lock()
                .unwrap()
                .watch(Direction::Read, cx, |_| Poll::<()>::Pending)
        }));
        rig.serve();
        let (mut reader, written_by) = rig.against_expiry(10, reader, move |rig| {
            watchdog.lock().unwrap().touch(Direction::Write);
            rig.timer.now()
        });
        let was_cut = reader.ended_at().is_some();
        assert!(!was_cut || written_by == at(10));
        assert_eq!(rig.run(&mut reader), Some(if was_cut { 10 } else { 20 }));
    });
}
