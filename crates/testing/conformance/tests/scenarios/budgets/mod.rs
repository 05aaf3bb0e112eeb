//! Children, in tasks and on threads, under the blocks of a parent.

use std::future::pending;
use std::thread;

use conformance::Run;
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{BoxFuture, join};
use tickwheel::{Budget, Elapsed, Timeout, timeout_at};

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

            conformance::on_every_executor![in_tasks, on_threads];
        }
    )+};
}

mod bodiless;
mod endings;
mod readings;
mod runs;
mod trees;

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

/// Equality leaves out the place and the limit.
#[track_caller]
fn assert_same(seen: &Elapsed, expected: &Elapsed) {
    assert_eq!(format!("{seen:?}"), format!("{expected:?}"));
}
