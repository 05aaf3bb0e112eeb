//! A block that begins to end, with a call of `interruptible` in it, against children, moves,
//! cancellations and shields.

use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::mpsc::{Receiver, channel};
use std::task::Poll;
use std::time::Duration;

use tickwheel::RescheduleError::Expired;
use tickwheel::{Deadline, Elapsed, interruptible, shield};

use crate::rig::{Block, Inside, Kind, Rig, assert_same, at, check_on, secs};

/// An ending takes many steps, so a third preemption would cost minutes.
fn check(model: fn(Rig)) {
    check_on(&[Kind::Owner, Kind::Adapter], 2, model);
}

/// A block that is due at 10, and a call that waits in it.
struct Scene {
    block: Block,
    deadline: Deadline,
    heard: Receiver<Elapsed>,
    beside_call: Inside,
    in_call: Inside,
}

impl Scene {
    /// The call's clean-up takes all of its limit. With none, the call only stops.
    fn new(rig: &Rig, clean_up: Option<Duration>) -> Scene {
        let ((sender, heard), beside_call, in_call) =
            (channel(), Inside::default(), Inside::default());
        let (mut sibling, work) = (beside_call.body(), in_call.body());
        let mut call = Box::pin(async move {
            let ending = interruptible(work).await.unwrap_err();
            sender.send(ending.elapsed().clone()).unwrap();
            match clean_up {
                Some(limit) => ending.clean_up(limit, pending::<()>()).await,
                None => ending.stop().await,
            };
            unreachable!("the code after a clean-up ran");
        });
        let body: Box<dyn Future<Output = ()> + Unpin + Send> = Box::new(poll_fn(move |cx| {
            _ = Pin::new(&mut sibling).poll(cx);
            call.as_mut().poll(cx)
        }));
        let block = rig.start(rig.timer.timeout_at(at(10), body));
        rig.serve();
        Scene {
            deadline: block.future.deadline(),
            block,
            heard,
            beside_call,
            in_call,
        }
    }
}

/// Asserts that the block ends at `second`, and so not after waiting for a poll that never came.
#[track_caller]
fn assert_ends(rig: &Rig, block: &mut Block, heard: &Receiver<Elapsed>, second: u64) {
    assert_eq!(rig.run(block), Some(second));
    assert!(rig.timer.now() - at(second) < Duration::from_millis(50));
    assert_same(&heard.try_recv().unwrap(), block.error());
    assert!(!block.flag.is_held());
}

/// Races the start of the ending against the first poll of a child.
fn child_against_ending(rig: &Rig, take_budget_early: bool) {
    let scene = Scene::new(rig, Some(secs(5)));
    let early = take_budget_early.then(|| scene.deadline.budget());
    let register = move |rig: &Rig| {
        let budget = early.unwrap_or_else(|| scene.deadline.budget());
        rig.start(budget.run(pending::<()>()))
    };
    let (mut block, mut child) = rig.against_expiry(10, scene.block, register);
    // The child ends during the clean-up, and not after it.
    while block.poll_if_woken() || child.poll_if_woken() {}
    assert_eq!(child.ended_at(), Some(10));
    assert_ends(rig, &mut block, &scene.heard, 15);
    assert_same(child.error(), block.error());
    assert_eq!(rig.timer.stats().waiting, 0);
}

#[test]
fn a_child_that_registers_as_the_ending_begins_is_ended() {
    check(|rig| child_against_ending(&rig, true));
}

#[test]
fn a_budget_that_is_first_taken_as_the_ending_begins_is_ended() {
    check(|rig| child_against_ending(&rig, false));
}

#[test]
fn a_move_or_the_ending_wins() {
    check(|rig| {
        let scene = Scene::new(&rig, None);
        let handle = scene.deadline.clone();
        let later = move |_: &_| handle.reschedule(at(20));
        let (mut block, moved) = rig.against_polls(10, scene.block, later);
        assert!(matches!(moved, Ok(()) | Err(Expired)), "{moved:?}");
        let end = if moved.is_ok() { 20 } else { 10 };
        assert_ends(&rig, &mut block, &scene.heard, end);
        assert_eq!(block.error().when(), at(end));
        assert!(scene.deadline.expired());
    });
}

#[test]
fn a_cancellation_as_the_ending_begins_leaves_one_error_and_the_whole_clean_up() {
    check(|rig| {
        let scene = Scene::new(&rig, Some(secs(5)));
        let handle = scene.deadline.clone();
        let (mut block, ()) = rig.against_expiry(10, scene.block, move |_| handle.cancel());
        assert_ends(&rig, &mut block, &scene.heard, 15);
        assert_same(&scene.deadline.budget().check().unwrap_err(), block.error());
    });
}

#[test]
fn a_shield_released_as_the_ending_begins_lets_the_block_end() {
    check(|rig| {
        let mut scene = Scene::new(&rig, None);
        let shield = rig.task(shield(pending::<()>()));
        let shield = scene.beside_call.poll(&mut scene.block, shield);
        let (mut block, ()) = rig.against_polls(10, scene.block, |_| drop(shield));
        assert_ends(&rig, &mut block, &scene.heard, 10);
    });
}

#[test]
fn a_shield_released_as_the_call_around_it_is_polled_lets_that_call_hear() {
    check(|rig| {
        let mut scene = Scene::new(&rig, None);
        let shield = rig.task(shield(pending::<()>()));
        let shield = scene.in_call.poll(&mut scene.block, shield);
        assert_eq!(rig.run(&mut scene.block), None, "the shield didn't hold");
        assert!(scene.deadline.expired() && scene.heard.try_recv().is_err());
        let (mut block, ()) = rig.race(|_| scene.block.with_new_waker(), |_| drop(shield));
        assert_ends(&rig, &mut block, &scene.heard, 10);
    });
}

#[test]
fn a_call_that_is_dropped_as_the_ending_begins_is_not_waited_for() {
    check(|rig| {
        let mut scene = Scene::new(&rig, None);
        let unpolled = rig.task(interruptible(pending::<()>()));
        let unpolled = scene.beside_call.poll(&mut scene.block, unpolled);
        let (mut block, ()) = rig.against_polls(10, scene.block, |_| drop(unpolled));
        assert_ends(&rig, &mut block, &scene.heard, 10);
    });
}

#[test]
fn a_call_that_gives_up_on_one_inside_it_hears_though_the_block_is_polled_first() {
    check(|rig| {
        let scene = Scene::new(&rig, None);
        let (mut block, beside_call) = (scene.block, scene.beside_call);
        let (mut inner, mut is_first_poll) = (interruptible(pending::<()>()), true);
        let work = poll_fn(move |cx| {
            if std::mem::take(&mut is_first_poll) {
                assert!(Pin::new(&mut inner).poll(cx).is_pending());
            }
            Poll::<()>::Pending
        });
        let outer = beside_call.poll(&mut block, rig.task(interruptible(work)));
        rig.tick(10);
        while block.poll_if_woken() {}
        let outer = beside_call.poll(&mut block, outer);
        assert_eq!(outer.ended_at(), None);

        rig.advance_clock(Duration::from_millis(100));
        let ((), mut block) = rig.race(|rig| rig.serve(), |_| block.polled());
        assert!(outer.flag.take() && block.ended_at().is_none());
        assert!(beside_call.poll(&mut block, outer).output().is_err());
        assert_eq!(rig.run(&mut block), Some(10));
    });
}
