//! Bodies that panic, and futures that are leaked.

use std::future::{Pending, pending};
use std::panic::{AssertUnwindSafe, catch_unwind};

use conformance::{Run, Task, on_every_executor};
use futures::FutureExt;
use tickwheel::{RescheduleError, current_deadline, scope_at, shield, timeout_at};

use crate::bystanders::{Bystanders, FAULT};
use crate::{PanicsOnDrop, panic_quietly};

on_every_executor![
    a_body_that_panics,
    a_body_that_panics_as_it_is_made,
    a_body_that_panics_under_a_shield,
    a_body_whose_destructor_panics,
    a_leaked_future,
];

async fn panics(future: impl Future) -> bool {
    AssertUnwindSafe(future).catch_unwind().await.is_err()
}

async fn a_body_that_panics(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let body = t.until(FAULT).map(|()| panic_quietly());
    let block = timeout_at(t.at(10_000), timeout_at(t.at(5_000), body));
    let deadline = block.deadline();
    assert!(panics(block).await);
    assert_eq!(current_deadline(), None);
    assert_eq!(deadline.reschedule(None), Err(RescheduleError::Finished));
    bystanders.assert_unharmed().await;
}

async fn a_body_that_panics_as_it_is_made(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let mut handle = None;
    let make = |deadline| -> Pending<()> {
        handle = Some(deadline);
        panic_quietly();
        pending()
    };
    assert!(catch_unwind(AssertUnwindSafe(|| scope_at(t.at(FAULT), make))).is_err());
    assert_eq!(current_deadline(), None);
    assert_eq!(
        handle.unwrap().reschedule(None),
        Err(RescheduleError::Finished)
    );
    bystanders.assert_unharmed().await;
}

async fn a_body_that_panics_under_a_shield(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let block = timeout_at(t.at(FAULT - 100), async {
        assert!(panics(shield(t.until(FAULT).map(|()| panic_quietly()))).await);
        pending::<()>().await;
    });
    assert!(block.await.is_err());
    t.assert_now(FAULT);
    bystanders.assert_unharmed().await;
}

async fn a_body_whose_destructor_panics(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let block = timeout_at(t.at(FAULT), async {
        let _bomb = PanicsOnDrop;
        t.work(10_000).await;
    });
    let deadline = block.deadline();
    assert!(panics(block).await);
    t.assert_now(FAULT);
    assert!(deadline.expired());
    bystanders.assert_unharmed().await;
}

async fn a_leaked_future(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let task = Task::default();
    let mut sleep = tickwheel::sleep_until(None);
    let mut block = timeout_at(None, pending::<()>());
    let deadline = block.deadline();
    task.wait_on(&mut sleep);
    task.wait_on(&mut block);
    sleep.reschedule(t.at(FAULT));
    std::mem::forget((sleep, block));
    deadline.reschedule(t.at(FAULT)).unwrap();

    bystanders.assert_unharmed().await;
    assert_eq!((task.wakes(), task.wakers_held()), (2, 0));
    assert!(!deadline.expired(), "only a poll ends a block");
}
