//! Children, in tasks and on threads, under the blocks of a parent.

use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{io, thread};

use conformance::{Run, count_polls, on_every_executor};
use futures::executor::block_on;
use futures::future::{BoxFuture, join, join_all};
use futures::{FutureExt, poll};
use tickwheel::{Budget, Elapsed, ElapsedKind, ManualClock, Timeout};
use tickwheel::{budget, checkpoint, current_deadline, detach, idle, now, shield};
use tickwheel::{scope_at, timeout, timeout_at};

/// Makes two scenarios of each one named: its children are spawned tasks, or are on plain threads.
macro_rules! with_both_kinds_of_child {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use super::*;

            async fn in_tasks(t: &Run) {
                super::$scenario(t, Place::Task).await;
            }

            async fn on_threads(t: &Run) {
                super::$scenario(t, Place::Thread).await;
            }

            on_every_executor![in_tasks, on_threads];
        }
    )+};
}

with_both_kinds_of_child![
    an_expiry_ends_the_children_with_the_parents_error,
    an_idle_window_ends_the_children,
    a_parent_that_completes_cancels_its_children,
    a_parent_that_is_dropped_cancels_its_children,
    the_first_block_to_end_gives_the_error_for_good,
    of_two_due_blocks_the_outer_gives_the_error,
    the_budget_of_a_handle_is_that_block_alone,
    a_budget_with_no_block_never_ends,
    a_parent_that_is_moved_earlier_ends_its_children_then,
    a_parent_that_is_moved_later_keeps_its_children_and_wakes_none,
    a_parent_that_is_suspended_keeps_its_children,
    a_parent_that_is_shielded_keeps_its_children,
    a_ready_body_wins_and_a_pending_one_is_dropped_first,
    an_inner_block_gives_way_to_a_run_that_is_due,
    a_shield_holds_off_its_run_and_not_the_parent,
    a_shield_does_not_start_in_a_run_that_is_due,
    a_checkpoint_ends_a_child_that_never_waits,
    a_child_sees_its_parents_deadline_as_it_stands,
    the_end_of_a_root_reaches_every_generation,
    the_end_of_a_child_reaches_its_own_children_alone,
];

on_every_executor![
    a_thread_that_computes_sees_the_end,
    a_thread_that_its_parent_blocks_on_sees_no_time_remain,
    a_run_gives_way_to_a_block_around_it,
    a_checkpoint_yields_once_for_a_parent_that_is_overdue,
    a_child_on_a_thread_is_in_virtual_time_if_its_budget_is,
    a_budget_is_read_on_the_clock_where_it_was_taken,
];

#[derive(Clone, Copy)]
enum Place {
    Task,
    /// One in no runtime.
    Thread,
}

impl Place {
    /// Starts `child`, and returns when it has been polled once.
    async fn start<F>(self, t: &Run, child: F) -> Child<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (started, has_started) = futures::channel::oneshot::channel();
        let child = join(child, async { _ = started.send(()) }).map(|(output, ())| output);
        match self {
            Place::Task => {
                let task = t.spawn(child);
                has_started.await.unwrap();
                Child::Task(task)
            }
            Place::Thread => {
                let thread = thread::spawn(|| block_on(child));
                block_until(has_started).unwrap();
                Child::Thread(thread)
            }
        }
    }
}

/// A scenario blocks while it waits for a thread. If it awaited one, virtual time would run on.
fn block_until<F: Future<Output: Send> + Send>(future: F) -> F::Output {
    thread::scope(|threads| threads.spawn(|| block_on(future)).join().unwrap())
}

enum Child<T> {
    Task(BoxFuture<'static, T>),
    Thread(thread::JoinHandle<T>),
}

impl<T> Child<T> {
    async fn join(self) -> T {
        match self {
            Child::Task(task) => task.await,
            Child::Thread(thread) => thread.join().unwrap(),
        }
    }
}

fn forever() -> std::future::Pending<()> {
    pending()
}

/// A block that only its deadline can end, and its budget.
fn parent_until(t: &Run, ms: u64) -> (Timeout<std::future::Pending<()>>, Budget) {
    let parent = timeout_at(t.at(ms), forever());
    let budget = parent.deadline().budget();
    (parent, budget)
}

/// The budget of a block that has expired, and its error.
async fn spent_budget(t: &Run) -> (Budget, Elapsed) {
    let (parent, budget) = parent_until(t, 0);
    (budget, parent.await.unwrap_err())
}

/// Equality leaves out the place and the limit.
#[track_caller]
fn assert_same(seen: &Elapsed, expected: &Elapsed) {
    assert_eq!(format!("{seen:?}"), format!("{expected:?}"));
}

async fn an_expiry_ends_the_children_with_the_parents_error(t: &Run, place: Place) {
    let mut children = None;
    let parent = timeout(t.ms(200), async {
        let runs = place.start(t, budget().run(forever())).await;
        let waits = place.start(t, budget().ended()).await;
        assert!(!budget().has_ended());
        children = Some((runs, waits));
        forever().await
    });
    let elapsed = t.assert_expired(parent.await, 200);
    let (runs, waits) = children.unwrap();
    assert_same(&runs.join().await.unwrap_err(), &elapsed);
    assert_same(&waits.join().await, &elapsed);
    t.assert_now(200);
}

async fn an_idle_window_ends_the_children(t: &Run, place: Place) {
    let mut child = None;
    let slot = &mut child;
    let parent = idle(t.ms(300)).scope(|activity| async move {
        assert_eq!(budget().when(), None, "a window is no deadline");
        *slot = Some(place.start(t, budget().run(forever())).await);
        t.until(150).await;
        activity.touch();
        forever().await
    });
    let elapsed = t.assert_expired(parent.await, 450);
    assert_eq!(elapsed.kind(), ElapsedKind::Idle);
    assert_same(&child.unwrap().join().await.unwrap_err(), &elapsed);
}

#[track_caller]
fn assert_cancelled(t: &Run, elapsed: Elapsed, ms: u64) {
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
    assert_eq!(elapsed.to_string(), "cancelled: its block ended");
    assert_eq!(elapsed.limit(), None);
    t.assert_instant(elapsed.when(), ms);
    assert_eq!(io::Error::from(elapsed).kind(), io::ErrorKind::Other);
}

async fn a_parent_that_completes_cancels_its_children(t: &Run, place: Place) {
    let parent = timeout(t.ms(9_000), async {
        let child = place.start(t, budget().run(forever())).await;
        t.until(150).await;
        (child, budget())
    });
    let (child, budget) = parent.await.unwrap();
    let ended_by = now();
    t.until(300).await;
    let elapsed = child.join().await.unwrap_err();
    assert!(elapsed.when() <= ended_by);
    assert_cancelled(t, elapsed, 150);
    assert_eq!(budget.remaining(), Some(t.ms(0)));
}

async fn a_parent_that_is_dropped_cancels_its_children(t: &Run, place: Place) {
    let (parent, budget) = parent_until(t, 9_000);
    let child = place.start(t, budget.run(forever())).await;
    t.until(150).await;
    t.on_another_thread(|| drop(parent));
    assert_cancelled(t, child.join().await.unwrap_err(), 150);
}

async fn the_first_block_to_end_gives_the_error_for_good(t: &Run, place: Place) {
    let (mut taken, mut first) = (None, None);
    let outer = timeout_at(t.at(400), async {
        let inner = timeout_at(t.at(150), async {
            taken = Some((budget(), place.start(t, budget().run(forever())).await));
            forever().await
        });
        first = inner.await.err();
        forever().await
    });
    t.assert_expired(outer.await, 400);
    let ((budget, child), first) = (taken.unwrap(), first.unwrap());
    assert_eq!(first.when(), t.at(150));
    assert_same(&child.join().await.unwrap_err(), &first);
    assert_same(&budget.ended().await, &first);
}

/// The inner block is dropped by that expiry, which must not show as a cancellation.
async fn of_two_due_blocks_the_outer_gives_the_error(t: &Run, place: Place) {
    let mut child = None;
    let inner = timeout_at(t.at(200), async {
        child = Some(place.start(t, budget().run(forever())).await);
        forever().await
    });
    let elapsed = t.assert_expired(timeout_at(t.at(200), inner).await, 200);
    assert_same(&child.unwrap().join().await.unwrap_err(), &elapsed);
}

async fn the_budget_of_a_handle_is_that_block_alone(t: &Run, place: Place) {
    let mut child = None;
    let slot = &mut child;
    let root = scope_at(t.at(300), |root| async move {
        let request = timeout_at(t.at(200), async {
            assert_eq!(budget().when(), Some(t.at(200)));
            assert_eq!(root.budget().when(), Some(t.at(300)));
            let inner = timeout_at(t.at(900), forever());
            assert_eq!(inner.deadline().budget().when(), Some(t.at(900)));
            *slot = Some(place.start(t, root.budget().run(forever())).await);
        });
        request.await.unwrap();
        forever().await
    });
    let elapsed = t.assert_expired(root.await, 300);
    assert_same(&child.unwrap().join().await.unwrap_err(), &elapsed);
}

async fn a_budget_with_no_block_never_ends(t: &Run, place: Place) {
    let take = || async { budget() };
    let hidden = timeout_at(t.at(200), join(shield(take()), detach(take())));
    let (shielded, detached) = hidden.await.unwrap();
    let (release, released) = futures::channel::oneshot::channel();
    let nested = budget().run(shielded.run(detached.run(released)));
    let child = place.start(t, nested).await;
    t.until(300).await;
    for budget in [budget(), shielded, detached] {
        assert_eq!((budget.when(), budget.remaining()), (None, None));
        assert!(!budget.has_ended() && poll!(budget.ended()).is_pending());
    }
    release.send(7).unwrap();
    assert_eq!(child.join().await, Ok(Ok(Ok(Ok(7)))));
}

async fn a_parent_that_is_moved_earlier_ends_its_children_then(t: &Run, place: Place) {
    let (parent, budget) = parent_until(t, 30_000);
    let (deadline, parent) = (parent.deadline(), t.spawn(parent));
    let child = place.start(t, budget.run(forever())).await;
    t.until(150).await;
    deadline.reschedule_in(t.ms(0)).unwrap();
    let elapsed = t.assert_expired(parent.await, 150);
    assert_same(&child.join().await.unwrap_err(), &elapsed);
    t.assert_now(150);
}

async fn a_parent_that_is_moved_later_keeps_its_children_and_wakes_none(t: &Run, place: Place) {
    let (mut parent, budget) = parent_until(t, 200);
    assert!(poll!(&mut parent).is_pending());
    let child = place.start(t, count_polls(budget.run(forever()))).await;
    parent.deadline().reschedule(t.at(400)).unwrap();
    assert_eq!(budget.when(), Some(t.at(400)));
    let elapsed = t.assert_expired(parent.await, 400);
    assert_eq!(child.join().await, (Err(elapsed), 2));
}

async fn a_parent_that_is_suspended_keeps_its_children(t: &Run, place: Place) {
    let (parent, budget) = parent_until(t, 200);
    let guard = parent.deadline().suspend().unwrap();
    let parent = t.spawn(parent);
    let child = place.start(t, budget.run(forever())).await;
    t.until(300).await;
    assert_eq!((budget.has_ended(), budget.when()), (false, None));
    drop(guard);
    let elapsed = parent.await.unwrap_err();
    assert!(elapsed.when() > t.at(300));
    assert_eq!(child.join().await, Err(elapsed));
}

async fn a_parent_that_is_shielded_keeps_its_children(t: &Run, place: Place) {
    let mut child = None;
    let parent = timeout_at(t.at(200), async {
        child = Some(place.start(t, budget().run(forever())).await);
        let budget = budget();
        shield(t.until(400)).await;
        assert!(!budget.has_ended());
        forever().await
    });
    let elapsed = parent.await.unwrap_err();
    t.assert_now(400);
    assert_eq!(child.unwrap().join().await, Err(elapsed));
}

async fn a_ready_body_wins_and_a_pending_one_is_dropped_first(t: &Run, place: Place) {
    let (budget, elapsed) = spent_budget(t).await;
    let child = place.start(t, async move {
        let guard = Arc::new(());
        let held = guard.clone();
        let mut waits = budget.run(forever().map(move |()| drop(held)));
        let outcome = (&mut waits).await;
        (
            budget.run(ready(7)).await,
            outcome,
            Arc::strong_count(&guard),
        )
    });
    assert_eq!(child.await.join().await, (Ok(7), Err(elapsed), 1));
}

/// A flag, and what raises it.
fn flag() -> (Arc<AtomicBool>, impl Fn() + Send) {
    let flag = Arc::new(AtomicBool::new(false));
    (flag.clone(), move || flag.store(true, SeqCst))
}

async fn an_inner_block_gives_way_to_a_run_that_is_due(t: &Run, place: Place) {
    let ((budget, elapsed), (went_on, go_on)) = (spent_budget(t).await, flag());
    let child = budget.run(async move {
        _ = timeout_at(now(), forever()).await;
        go_on();
    });
    assert_eq!(place.start(t, child).await.join().await, Err(elapsed));
    assert!(!went_on.load(SeqCst));
}

async fn a_run_gives_way_to_a_block_around_it(t: &Run) {
    let ((budget, _), (went_on, go_on)) = (spent_budget(t).await, flag());
    t.until(100).await;
    let outer = timeout_at(t.at(50), budget.run(forever()).map(move |_| go_on()));
    assert_eq!(outer.await.unwrap_err().when(), t.at(50));
    assert!(!went_on.load(SeqCst));
}

async fn a_shield_holds_off_its_run_and_not_the_parent(t: &Run, place: Place) {
    let ((parent, budget), (committed, commit)) = (parent_until(t, 150), flag());
    let (release, released) = futures::channel::oneshot::channel();
    let child = budget.run(async move {
        shield(released).await.unwrap();
        commit();
        forever().await
    });
    let child = place.start(t, count_polls(child)).await;
    let elapsed = t.assert_expired(parent.await, 150);
    t.until(300).await;
    release.send(()).expect("the shield was dropped");
    let (outcome, polls) = child.join().await;
    assert_eq!(outcome, Err(elapsed));
    assert!(committed.load(SeqCst));
    assert!(polls <= 4, "it spun: {polls} polls");
}

async fn a_shield_does_not_start_in_a_run_that_is_due(t: &Run, place: Place) {
    let ((budget, elapsed), (started, start)) = (spent_budget(t).await, flag());
    let child = budget.run(shield(async move { start() }));
    assert_eq!(place.start(t, child).await.join().await, Err(elapsed));
    assert!(!started.load(SeqCst));
}

async fn a_checkpoint_ends_a_child_that_never_waits(t: &Run, place: Place) {
    let (parent, budget) = parent_until(t, 150);
    let run = t.clone();
    let child = budget.run(async move {
        conformance::yield_once().await;
        loop {
            // A task shares its thread with the parent, so it has to move virtual time itself.
            match place {
                Place::Task => run.burn(10),
                Place::Thread => thread::sleep(run.ms(1)),
            }
            checkpoint().await;
        }
    });
    let child = place.start(t, child).await;
    let elapsed = parent.await.unwrap_err();
    assert_eq!(elapsed.when(), t.at(150));
    assert_eq!(child.join().await, Err::<(), _>(elapsed));
}

async fn a_checkpoint_yields_once_for_a_parent_that_is_overdue(t: &Run) {
    let (_unpolled_parent, budget) = parent_until(t, 200);
    let child = budget.run(async {
        let in_time = count_polls(checkpoint()).await.1;
        t.until(250).await;
        (in_time, count_polls(checkpoint()).await.1)
    });
    assert_eq!(child.await, Ok((1, 2)));
}

async fn a_thread_that_computes_sees_the_end(t: &Run) {
    let ((parent, budget), step) = (parent_until(t, 150), t.ms(1));
    let timer = t.timer().clone();
    let worker = thread::spawn(move || {
        while !budget.has_ended() {
            thread::sleep(step);
        }
        timer.now()
    });
    t.assert_expired(parent.await, 150);
    t.assert_instant(worker.join().unwrap(), 150);
}

async fn a_thread_that_its_parent_blocks_on_sees_no_time_remain(t: &Run) {
    let parent = timeout_at(t.at(200), async {
        let budget = budget();
        let read = || t.on_another_thread(|| (budget.remaining().unwrap(), budget.has_ended()));
        let (before, after) = (t.at(200) - now(), read().0);
        assert!(t.at(200) - now() <= after && after <= before && !after.is_zero());
        t.burn(300);
        read()
    });
    assert_eq!(parent.await, Ok((t.ms(0), false)));
}

async fn a_child_sees_its_parents_deadline_as_it_stands(t: &Run, place: Place) {
    let (parent, root) = parent_until(t, 5_000);
    let (moved, has_moved) = futures::channel::oneshot::channel();
    let own_deadline = t.at(7_000);
    let child = root.run(async move {
        let (before, taken) = (current_deadline(), budget());
        has_moved.await.unwrap();
        let inner = timeout_at(own_deadline, async {
            (current_deadline(), budget().when())
        });
        let inner = inner.await.unwrap();
        [before, current_deadline(), taken.when(), inner.0, inner.1]
    });
    let child = place.start(t, child).await;
    parent.deadline().reschedule(t.at(9_000)).unwrap();
    moved.send(()).unwrap();
    let expected = [5_000, 9_000, 9_000, 7_000, 7_000].map(|ms| Some(t.at(ms)));
    assert_eq!(child.join().await, Ok(expected));
}

/// Starts a child of `parent` that runs `body` in a block of its own. Gives the budget in there too.
async fn beget<F>(
    t: &Run,
    place: Place,
    parent: &Budget,
    body: F,
) -> (Child<Result<(), Elapsed>>, Budget)
where
    F: Future + Send + 'static,
{
    let (sender, taken) = std::sync::mpsc::channel();
    let child = parent.run(async move {
        let block = timeout(None, async move {
            sender.send(budget()).unwrap();
            body.await;
        });
        block.await.unwrap();
    });
    let child = place.start(t, child).await;
    (child, taken.recv().unwrap())
}

async fn the_end_of_a_root_reaches_every_generation(t: &Run, place: Place) {
    let (root, mut budget) = parent_until(t, 300);
    let mut generations = Vec::new();
    for _ in 0..4 {
        let (child, taken) = beget(t, place, &budget, forever()).await;
        generations.push(child);
        budget = taken;
    }
    assert_eq!(budget.when(), Some(t.at(300)));
    let elapsed = t.assert_expired(root.await, 300);
    for outcome in join_all(generations.into_iter().map(Child::join)).await {
        assert_same(&outcome.unwrap_err(), &elapsed);
    }
}

async fn the_end_of_a_child_reaches_its_own_children_alone(t: &Run, place: Place) {
    let (root, root_budget) = parent_until(t, 9_000);
    let (finish, finished) = futures::channel::oneshot::channel();
    let (sender, taken) = std::sync::mpsc::channel();
    // It has no block of its own, so only the `run` can end its budget.
    let child = root_budget.run(async move {
        sender.send(budget()).unwrap();
        finished.await.unwrap()
    });
    let child = place.start(t, child).await;
    let (grandchild, _) = beget(t, place, &taken.recv().unwrap(), forever()).await;
    let (sibling, siblings_budget) = beget(t, place, &root_budget, forever()).await;

    finish.send(()).unwrap();
    assert_eq!(child.join().await, Ok(()));
    let elapsed = grandchild.join().await.unwrap_err();
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
    assert!(!root_budget.has_ended() && !siblings_budget.has_ended());
    drop(root);
    assert!(sibling.join().await.is_err());
}

async fn a_child_on_a_thread_is_in_virtual_time_if_its_budget_is(t: &Run) {
    let (_parent, budget) = parent_until(t, 9_000_000);
    t.until(if t.is_virtual() { 3_600_000 } else { 0 }).await;
    let before = now();
    let seen = block_until(budget.run(async { now() })).unwrap();
    assert!(before <= seen && seen <= now());
}

async fn a_budget_is_read_on_the_clock_where_it_was_taken(t: &Run) {
    let clock = ManualClock::new();
    clock.advance(t.ms(3_600_000));
    let parent = timeout_at(t.at(9_000), async { clock.timer().enter(budget) });
    let mut parent = std::pin::pin!(parent);
    let deadline = parent.deadline();
    let budget = (&mut parent).await.unwrap();
    let most = deadline.remaining().unwrap();
    let left = budget.when().unwrap() - clock.timer().now();
    assert!(deadline.remaining().unwrap() <= left && left <= most);
}
