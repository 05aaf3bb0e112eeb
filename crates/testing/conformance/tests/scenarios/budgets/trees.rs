//! Children that have children of their own.

use conformance::Run;
use futures::future::join_all;
use tickwheel::{Budget, Elapsed, ElapsedKind, budget, timeout};

use super::{Child, Place, assert_same, forever, parent_until};

with_both_kinds_of_child![
    the_end_of_a_root_reaches_every_generation,
    the_end_of_a_child_reaches_its_own_children_alone,
];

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
