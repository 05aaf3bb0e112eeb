//! What budgets cost and leave behind, and which timer their children have.

use std::future::{Pending, pending, poll_fn, ready};
use std::pin::pin;
use std::sync::Barrier;
use std::task::Poll;
use std::thread;

use conformance::{Task, panic_message};
use futures::FutureExt;
use futures::future::FusedFuture;
use tickwheel::driver::{Driver, SystemClock};
use tickwheel::{Budget, ElapsedKind, ManualClock, Run, Timeout, Timer, budget, now, timeout};

use crate::allocator::{allocations_in, trap_next_allocation};
use crate::{ByHand, HOUR, ms, paused_tokio, wait_with, waker_from};

fn parent_on(timer: &Timer) -> (Timeout<Pending<()>>, Budget) {
    let parent = timer.timeout(HOUR, pending());
    let budget = parent.deadline().budget();
    (parent, budget)
}

/// A child that waits for ever, and the budget that it took.
fn waiting_child(parent: &Budget, task: &Task) -> (Run<impl Future + Unpin + use<>>, Budget) {
    let (sender, taken) = std::sync::mpsc::channel();
    let mut child = parent.run(poll_fn(move |_| {
        _ = sender.send(budget());
        Poll::<()>::Pending
    }));
    task.wait_on(&mut child);
    (child, taken.recv().unwrap())
}

#[test]
fn a_chain_of_ten_thousand_budgets_is_read_ends_and_drops_on_a_small_stack() {
    let chain = |ends_from_the_root: bool| {
        let (by_hand, task) = (ByHand::new(), Task::default());
        let (mut root, mut leaf) = parent_on(&by_hand.timer);
        let mut children = Vec::new();
        for _ in 0..10_000 {
            let (child, taken) = waiting_child(&leaf, &task);
            children.push(child);
            leaf = taken;
        }
        assert_eq!(leaf.remaining(), Some(HOUR));
        if ends_from_the_root {
            by_hand.pass(HOUR);
            let elapsed = (&mut root).now_or_never().unwrap().unwrap_err();
            assert_eq!(task.wakes(), 10_000);
            assert_eq!(leaf.ended().now_or_never(), Some(elapsed));
        } else {
            children.reverse();
        }
        drop((children, root));
        assert_eq!(task.wakers_held(), 0);
        // This is now all that holds the chain.
        drop(leaf);
    };
    let small = thread::Builder::new().stack_size(256 << 10);
    let both_ways = small.spawn(move || [true, false].map(chain));
    both_ways.unwrap().join().unwrap();
}

#[test]
fn a_budget_that_reaches_a_block_by_many_paths_is_read_in_linear_time() {
    let by_hand = ByHand::new();
    let (_root, mut leaf) = parent_on(&by_hand.timer);
    for _ in 0..100 {
        let twice = leaf.run(leaf.run(async { budget() }));
        leaf = twice.now_or_never().unwrap().unwrap().unwrap();
    }
    assert_eq!(leaf.when(), Some(by_hand.timer.now() + HOUR));
}

#[test]
fn children_are_in_no_wheel_and_a_move_wakes_none() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let (mut parent, budget) = parent_on(&by_hand.timer);
    Task::default().wait_on(&mut parent);
    let _children = Vec::from_iter((0..1_000).map(|_| waiting_child(&budget, &task)));
    // The parent, and the one watch that all its children share.
    assert_eq!(by_hand.timer.stats().waiting, 2);
    for limit in [Some(2 * HOUR), Some(ms(1)), None] {
        parent.deadline().reschedule_in(limit).unwrap();
        assert_eq!(budget.remaining(), limit);
    }
    assert_eq!(task.wakes(), 0);
}

#[test]
fn a_child_that_completes_or_is_dropped_leaves_no_waker() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let (parent, budget) = parent_on(&by_hand.timer);
    let mut completes = budget.run(Box::pin(conformance::yield_once()));
    task.wait_on(&mut completes);
    assert_eq!(task.wakers_held(), 1);
    assert_eq!(task.poll(&mut completes), Poll::Ready(Ok(())));
    assert!(completes.is_terminated());
    assert_eq!(task.wakers_held(), 0);

    let (mut runs, mut waits) = (budget.run(pending::<()>()), budget.ended());
    task.wait_on(&mut runs);
    task.wait_on(&mut waits);
    drop((runs, waits));
    assert_eq!(task.wakers_held(), 0);
    let wakes = task.wakes();
    drop(parent);
    assert_eq!(task.wakes(), wakes);
}

#[test]
fn the_latest_waker_of_a_child_is_woken() {
    let (by_hand, old, new) = (ByHand::new(), Task::default(), Task::default());
    let (parent, budget) = parent_on(&by_hand.timer);
    let (mut runs, mut waits) = (budget.run(pending::<()>()), budget.ended());
    for task in [&old, &new, &new] {
        task.wait_on(&mut runs);
        task.wait_on(&mut waits);
    }
    drop(parent);
    assert_eq!((old.wakes(), new.wakes()), (0, 2));
    assert_eq!((old.wakers_held(), new.wakers_held()), (0, 0));
}

#[test]
fn a_waker_that_panics_costs_no_sibling_its_wake() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let (parent, budget) = parent_on(&by_hand.timer);
    let (mut first, mut second) = (budget.ended(), budget.ended());
    wait_with(&waker_from(|| panic!("a faulty waker")), &mut first);
    task.wait_on(&mut second);
    drop(parent);
    assert_eq!(task.wakes(), 1);
}

#[test]
fn a_child_that_ends_its_own_parent_is_ended_too() {
    let by_hand = ByHand::new();
    let (parent, budget) = parent_on(&by_hand.timer);
    let child = budget.run(async {
        drop(parent);
        pending::<()>().await
    });
    let elapsed = child.now_or_never().unwrap().unwrap_err();
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
}

#[test]
fn a_parent_that_panics_cancels_its_children() {
    let mut taken = None;
    let parent = timeout(HOUR, async {
        taken = Some(budget());
        panic!("a faulty body")
    });
    assert_eq!(panic_message(|| parent.now_or_never()), "a faulty body");
    let elapsed = taken.unwrap().ended().now_or_never().unwrap();
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
}

#[test]
fn a_budget_taken_after_the_end_has_ended() {
    let by_hand = ByHand::new();
    let error_of = |budget: Budget| budget.ended().now_or_never().unwrap();
    let mut expires = by_hand.timer.timeout(ms(0), pending::<()>());
    let elapsed = (&mut expires).now_or_never().unwrap().unwrap_err();
    assert_eq!(error_of(expires.deadline().budget()), elapsed);

    let mut completes = by_hand.timer.timeout(HOUR, ready(()));
    assert_eq!((&mut completes).now_or_never(), Some(Ok(())));
    let cancelled = error_of(completes.deadline().budget());
    assert_eq!(cancelled.kind(), ElapsedKind::Cancelled);
    by_hand.pass(ms(1));
    assert_eq!(error_of(completes.deadline().budget()), cancelled);
}

#[test]
fn has_ended_reads_no_clock_and_takes_no_lock() {
    static TRAP: Barrier = Barrier::new(2);
    let ByHand { clock, timer, .. } = &ByHand::new();
    let (parent, budget) = parent_on(timer);
    thread::scope(|threads| {
        threads.spawn(|| {
            let (task, mut first) = (Task::default(), budget.ended());
            // The list of children grows under its lock.
            trap_next_allocation(&TRAP);
            task.wait_on(&mut first);
        });
        TRAP.wait();
        let reads = clock.reads_in(|| assert!(!budget.has_ended()));
        TRAP.wait();
        assert_eq!(reads, 0);
    });
    drop(parent);
    assert_eq!(clock.reads_in(|| assert!(budget.has_ended())), 0);
}

#[test]
fn a_block_with_no_budget_neither_allocates_nor_reads_the_clock_as_it_ends() {
    let (ByHand { clock, timer, .. }, task) = (&ByHand::new(), Task::default());
    let mut plain = timer.timeout(HOUR, ready(()));
    let mut scope = timer.scope(HOUR, |_| ready(()));
    // The first poll on a thread makes room for its enclosing blocks.
    assert!(task.poll(&mut timer.timeout(HOUR, ready(()))).is_ready());
    let end = || assert!(task.poll(&mut plain).is_ready() && task.poll(&mut scope).is_ready());
    assert_eq!(allocations_in(|| assert_eq!(clock.reads_in(end), 0)), 0);
}

#[test]
fn a_child_keeps_its_own_timer_unless_the_budgets_clock_is_virtual() {
    let own = ManualClock::new();
    own.advance(100 * HOUR);
    let now_under = |budget: Budget| own.block_on(budget.run(async { now() })).unwrap();
    let (_real, budget_on_real) = parent_on(&Timer::background());
    assert_eq!(now_under(budget_on_real), own.timer().now());
    assert_eq!(now_under(budget()), own.timer().now());
    let empty_from_virtual_time = ManualClock::new().timer().enter(budget);
    assert_eq!(now_under(empty_from_virtual_time), own.timer().now());

    let other = ManualClock::new().timer();
    let (_virtual, budget_on_virtual) = parent_on(&other);
    assert_eq!(now_under(budget_on_virtual), other.now());
}

#[test]
fn a_child_on_the_system_clock_waits_on_its_own_driver() {
    let [parents, childs] = [(); 2].map(|()| Driver::new(SystemClock, Task::default().waker()));
    let (_parent, budget) = parent_on(&parents.timer());
    let child = budget.run(async { tickwheel::sleep(HOUR).await });
    let mut child = pin!(childs.timer().with_current(child));
    let waiting = || [&parents, &childs].map(|driver| driver.timer().stats().waiting);
    let [on_parents, _] = waiting();
    Task::default().wait_on(&mut child);
    assert_eq!(waiting(), [on_parents, 1]);
}

#[test]
fn a_child_with_no_coop_budget_left_is_not_taken_to_wait() {
    tickwheel_tokio::install();
    paused_tokio().block_on(async {
        let ended = timeout(None, async { budget() }).await.unwrap();
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        (0..1_000).for_each(|n| sender.send(n).unwrap());
        for n in 0..1_000 {
            assert_eq!(ended.run(receiver.recv()).await, Ok(Some(n)));
        }
    });
}

#[test]
fn a_loop_over_a_budget_that_has_ended_yields_its_thread() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let (_, ended) = parent_on(&by_hand.timer);
    task.wait_on(&mut pin!(async {
        for _ in 0..1_000 {
            ended.ended().await;
        }
    }));
    task.wait_on(&mut pin!(async {
        for _ in 0..1_000 {
            ended.run(pending::<()>()).await.unwrap_err();
        }
    }));
    assert_eq!(task.wakes(), 2);
}
