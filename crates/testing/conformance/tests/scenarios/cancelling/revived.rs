//! A block whose children were ended while nothing polled it, and that is then moved later.

use conformance::{Run, on_every_executor};
use tickwheel::{Deadline, Timeout, timeout_at};

use super::{assert_same, forever};

on_every_executor![
    its_new_budgets_end_with_it,
    its_new_budgets_end_if_it_is_cancelled_and_left_unpolled_again,
];

/// The block was due at 100, and is now due at 900.
async fn revived(t: &Run) -> (Timeout<impl Future<Output = ()> + use<>>, Deadline) {
    let parent = timeout_at(t.at(100), forever());
    let deadline = parent.deadline();
    let old = deadline.budget();
    assert_eq!(old.ended().await.when(), t.at(100));
    deadline.reschedule(t.at(900)).unwrap();
    assert_eq!(old.check().unwrap_err().when(), t.at(100));
    (parent, deadline)
}

async fn its_new_budgets_end_with_it(t: &Run) {
    let (parent, deadline) = revived(t).await;
    let new = deadline.budget();
    assert_eq!((new.check(), new.when()), (Ok(()), Some(t.at(900))));
    assert_eq!(t.spawn(new.run(t.until(600))).await, Ok(()));
    let child = t.spawn(new.run(forever()));
    let elapsed = t.assert_expired(parent.await, 900);
    assert_same(&t.assert_expired(child.await, 900), &elapsed);
}

/// Its deadline has been moved later, so that alone no longer ends its children.
async fn its_new_budgets_end_if_it_is_cancelled_and_left_unpolled_again(t: &Run) {
    let (_parent, deadline) = revived(t).await;
    let ended = deadline.budget().ended();
    deadline.cancel_in(t.ms(20));
    let when = deadline.when().unwrap();
    assert_eq!(ended.await.when(), when);
    t.assert_has_come(when);
}
