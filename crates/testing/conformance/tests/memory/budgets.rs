//! What children leave in a parent that outlives them.

use std::future::{pending, poll_fn};
use std::task::Poll;

use conformance::{Task, in_own_process};
use tickwheel::{Budget, ManualClock, budget};

use crate::heap;

/// It completes in its second poll. A budget of its own, if it takes one, listens to the parent too.
fn waiting_child(parent: &Budget, takes_budget: bool, task: &Task) -> impl Future + Unpin + use<> {
    let mut taken = None;
    let body = poll_fn(move |_| match taken.replace(takes_budget.then(budget)) {
        None => Poll::Pending,
        Some(_) => Poll::Ready(()),
    });
    let mut child = parent.run(body);
    task.wait_on(&mut child);
    child
}

#[test]
fn a_parent_whose_million_children_come_and_go_stays_flat() {
    in_own_process(|| {
        let (timer, task) = (ManualClock::new().timer(), Task::default());
        let parent = timer.timeout(None, pending::<()>());
        let budget = parent.deadline().budget();
        let mut alive = Vec::from_iter((0..100).map(|_| waiting_child(&budget, true, &task)));
        let most = heap() + 16_000;

        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1_000_000 {
            let mut leaves = alive.swap_remove(random.usize(..alive.len()));
            if random.u8(..16) == 0 {
                assert!(task.poll(&mut leaves).is_ready());
            }
            alive.push(waiting_child(&budget, random.u8(..16) == 0, &task));
        }
        assert!(heap() <= most, "{} bytes over", heap() - most);

        // The room that a burst took is given back once the last child has gone.
        let burst = Vec::from_iter((0..10_000).map(|_| waiting_child(&budget, true, &task)));
        drop((burst, alive));
        assert!(heap() <= most, "{} bytes over", heap() - most);
        assert_eq!(task.wakers_held(), 0);
    });
}
