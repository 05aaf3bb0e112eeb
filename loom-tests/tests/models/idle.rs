//! Activity against the end of an idle window.

use std::future::{Pending, pending, poll_fn};
use std::sync::Arc;
use std::task::Poll;

use loom::sync::Mutex;
use tickwheel::{Activity, Direction, ElapsedKind, Timeout};

use crate::rig::{Rig, Task, at, check, secs};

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
