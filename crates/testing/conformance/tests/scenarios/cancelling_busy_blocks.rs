//! Cancelling a block whose body renews its deadline at every poll.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use conformance::{Run, on_every_executor, yield_once};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use tickwheel::{Deadline, scope};

on_every_executor![no_cancellation_is_lost_to_a_body_that_never_pauses];

/// Renews its deadline at every poll. It returns if it is still running long after a cancellation.
async fn renew(deadline: Deadline, started: oneshot::Sender<()>, is_cancelled: Arc<AtomicBool>) {
    started.send(()).unwrap();
    let mut polls_since = 0;
    while polls_since < 1_000 {
        deadline.reschedule_in(Duration::from_secs(60)).unwrap();
        polls_since += u32::from(is_cancelled.load(SeqCst));
        yield_once().await;
    }
}

/// Cancels a thousand busy blocks, one after another, and counts those that ran on.
async fn cancellations_lost<F>(spawn: impl Fn(BoxFuture<'static, bool>) -> F) -> u32
where
    F: Future<Output = bool>,
{
    let mut lost = 0;
    for _ in 0..1_000 {
        let ((started, has_started), flag) = (oneshot::channel(), Arc::<AtomicBool>::default());
        let block = scope(None, |deadline| renew(deadline, started, flag.clone()));
        let deadline = block.deadline();
        let ran_on = spawn(block.map(|outcome| outcome.is_ok()).boxed());
        has_started.await.unwrap();
        deadline.cancel();
        flag.store(true, SeqCst);
        lost += u32::from(ran_on.await);
    }
    lost
}

async fn no_cancellation_is_lost_to_a_body_that_never_pauses(t: &Run) {
    assert_eq!(cancellations_lost(|block| t.spawn(block)).await, 0);
}

/// The caller of `block_on` is no worker, so each cancellation races with the body.
#[test]
fn no_cancellation_is_lost_to_a_body_on_another_thread() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_time().build().unwrap();
    let lost = cancellations_lost(|block| tokio::spawn(block).map(Result::unwrap));
    assert_eq!(runtime.block_on(lost), 0);
}
