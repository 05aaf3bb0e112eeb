//! How often a task is polled when many of its timeouts expire together.

use std::future::{pending, poll_fn};
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::{Probe, Row};
use crate::Adapter;
use crate::runtimes::tokio_on_this_thread;

const TIMEOUTS: usize = 1_000;

/// Long enough for them all to begin waiting first.
const LIMIT: Duration = Duration::from_millis(100);

pub(super) fn in_one_set(adapter: Adapter) -> Row {
    let ours = || task_polls(|deadline| tickwheel::timeout_at(deadline, pending::<()>()));
    let tokio = || task_polls(|deadline| tokio::time::timeout_at(deadline.into(), pending::<()>()));
    Row {
        name: format!("Task polls, {adapter}: 1,000 timeouts expire in one FuturesUnordered"),
        adapter,
        units: &["polls"],
        is_extra: false,
        probes: vec![Probe::new("tickwheel", ours), Probe::new("tokio", tokio)],
    }
}

/// Every poll of the task counts, from its first.
fn task_polls<T: Future + Send + 'static>(timeout_at: fn(Instant) -> T) -> f64 {
    let task = async move {
        let deadline = Instant::now() + LIMIT;
        let mut set = FuturesUnordered::from_iter((0..TIMEOUTS).map(|_| timeout_at(deadline)));
        let mut polls = 0.0;
        let drain = poll_fn(|cx| {
            polls += 1.0;
            while ready!(set.poll_next_unpin(cx)).is_some() {}
            Poll::Ready(polls)
        });
        drain.await
    };
    let runtime = tokio_on_this_thread();
    let polls = runtime.block_on(runtime.spawn(task));
    polls.expect("the task doesn't panic")
}
