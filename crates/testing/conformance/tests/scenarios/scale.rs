//! Many at once: their order, and the polls that they cost.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use conformance::{Run, on_every_executor};
use futures::future::{BoxFuture, join};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tickwheel::{shield, sleep_until, timeout, timeout_at};

on_every_executor![
    equal_deadlines_wake_in_the_order_they_began_to_wait,
    shields_that_start_late_cost_a_few_polls_each,
    inner_blocks_under_a_held_one_cost_a_few_polls_each,
];

struct Numbered(usize, Arc<Mutex<Vec<usize>>>);

impl Wake for Numbered {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push(self.0);
    }
}

async fn equal_deadlines_wake_in_the_order_they_began_to_wait(t: &Run) {
    let woken = Arc::new(Mutex::new(Vec::new()));
    // Three deadlines in turn, which are close enough to share a bucket. The middle ones are cancelled.
    let wait = |number: usize| {
        let mut nap = sleep_until(t.at(200) + std::time::Duration::from_nanos(number as u64 % 3));
        let waker = Waker::from(Arc::new(Numbered(number, woken.clone())));
        assert!(
            nap.poll_unpin(&mut Context::from_waker(&waker))
                .is_pending()
        );
        (number, nap)
    };
    let mut naps: Vec<_> = (0..900).map(wait).collect();
    naps.retain(|(number, _)| number % 3 != 1);
    t.until(201).await;
    while woken.lock().unwrap().len() < naps.len() {
        t.work(1).await;
    }
    let expected = Vec::from_iter((0..900).step_by(3).chain((2..900).step_by(3)));
    assert_eq!(*woken.lock().unwrap(), expected);
}

const CHILDREN: usize = 1_000;

/// The polls for each of many children, under a block that is due from 150 and held until 400.
async fn polls_under_a_held_block(t: &Run, child: impl Fn() -> BoxFuture<'static, ()>) -> usize {
    let polls = &AtomicUsize::new(0);
    let counted = |_| {
        let mut child = child();
        std::future::poll_fn(move |cx| {
            polls.fetch_add(1, Relaxed);
            child.poll_unpin(cx)
        })
    };
    let children: FuturesUnordered<_> = (0..CHILDREN).map(counted).collect();
    let body = join(shield(t.until(400)), children.count()).then(|_| pending::<()>());
    assert!(timeout_at(t.at(150), body).await.is_err());
    polls.load(Relaxed).div_ceil(CHILDREN)
}

async fn shields_that_start_late_cost_a_few_polls_each(t: &Run) {
    let latecomer = || {
        let commit = shield(t.until(300));
        t.until(200).then(|()| commit).boxed()
    };
    let polls = polls_under_a_held_block(t, latecomer).await;
    assert!(polls <= 5, "{polls}");
}

async fn inner_blocks_under_a_held_one_cost_a_few_polls_each(t: &Run) {
    let inner = || timeout(t.ms(200), pending::<()>()).map(drop).boxed();
    let polls = polls_under_a_held_block(t, inner).await;
    assert!(polls <= if t.is_virtual() { 5 } else { 10 }, "{polls}");
}
