//! The reply comes in time, and a stall keeps the runtime from seeing it until the limit has passed.

use std::future::pending;
use std::thread;
use std::time::{Duration, Instant};

use conformance::yield_once;
use futures::channel::{mpsc, oneshot};
use futures::future::{BoxFuture, join, select, try_join_all};
use futures::{FutureExt, StreamExt, poll};
use tokio::task::JoinHandle;

use crate::cell::{Cell, Fault, Outcome, Peer, none_expired};

const REQUESTS: usize = 100;

/// Spawns `task`. The receiver hears when it has been polled once.
pub fn spawn_watched<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> (JoinHandle<T>, oneshot::Receiver<()>) {
    let (polled, was_polled) = oneshot::channel();
    let task = join(task, async { _ = polled.send(()) });
    (tokio::spawn(task.map(|(output, ())| output)), was_polled)
}

pub async fn a_sibling_stalls(cell: Cell) -> Outcome {
    let (read, peer) = Peer::request();
    let sibling = async {
        peer.reply();
        cell.stall()?;
        yield_once().await;
        Ok(())
    };
    let (reply, stalled) = join(cell.limited(read), sibling).await;
    stalled.and(none_expired([reply]))
}

/// The sibling is inside the limit. It expires by the clock, which says nothing of the reply.
pub async fn a_sibling_has_a_zero_limit(cell: Cell) -> Outcome {
    let (read, peer) = Peer::request();
    let (stalled, has_stalled) = oneshot::channel();
    let sibling = async {
        _ = has_stalled.await;
        _ = tickwheel::timeout(Duration::ZERO, pending::<()>()).await;
        pending::<()>().await
    };
    let stall = async {
        peer.reply();
        let outcome = cell.stall();
        _ = stalled.send(());
        outcome
    };
    let (reply, stalled) = join(cell.limited(select(read, sibling.boxed())), stall).await;
    stalled.and(none_expired([reply]))
}

/// Each request waits in a task of its own, for what `wait_for` makes of its read.
async fn requests_wait_through_a_stall(
    cell: Cell,
    wait_for: fn(BoxFuture<'static, ()>) -> BoxFuture<'static, ()>,
) -> Outcome {
    let (reads, peers): (Vec<_>, Vec<_>) = (0..REQUESTS).map(|_| Peer::request()).unzip();
    let start = |read| {
        let (cell, reply) = (cell.clone(), wait_for(read));
        spawn_watched(async move { cell.limited(reply).await })
    };
    let (requests, polled): (Vec<_>, Vec<_>) = reads.into_iter().map(start).unzip();
    try_join_all(polled).await.unwrap();
    peers.iter().for_each(Peer::reply);
    cell.stall()?;
    none_expired(try_join_all(requests).await.unwrap())
}

pub async fn requests_read_their_replies(cell: Cell) -> Outcome {
    requests_wait_through_a_stall(cell, |read| read).await
}

/// As in an HTTP client, where the connection has a task of its own.
pub async fn replies_are_relayed(cell: Cell) -> Outcome {
    let relay = |read| tokio::spawn(read).map(Result::unwrap).boxed();
    requests_wait_through_a_stall(cell, relay).await
}

pub async fn the_first_poll_is_after_a_stall(cell: Cell) -> Outcome {
    let (read, peer) = Peer::request();
    let request = tokio::spawn(cell.limited(read));
    peer.reply();
    cell.stall()?;
    none_expired([request.await.unwrap()])
}

pub async fn a_limit_is_a_branch_of_a_select(cell: Cell) -> Outcome {
    let (mut read, peer) = Peer::request();
    let (sender, mut messages) = tokio::sync::mpsc::unbounded_channel();
    let mut limit = cell.limited(pending::<()>());
    _ = sender.send(());
    if poll!(&mut limit).is_ready() {
        return cell.in_time().and(none_expired([None::<()>]));
    }
    let reply = loop {
        tokio::select! {
            biased;
            () = &mut read => break Some(()),
            _ = messages.recv() => {
                peer.reply();
                cell.stall()?;
            }
            expired = &mut limit => break expired,
        }
    };
    none_expired([reply])
}

/// The messages spend no coop budget, so the task doesn't yield until it has taken them all.
///
/// A limit waits 50 ms for such a loop to end. An unoptimised build on a slow machine can need as
/// long for 5,000 messages, so those left after half that time are dropped.
pub async fn a_loop_polls_the_limit(cell: Cell) -> Outcome {
    const LONGEST_LOOP: Duration = Duration::from_millis(25);

    let (sender, mut messages) = mpsc::unbounded();
    (0..5_000).for_each(|n| sender.unbounded_send(n).unwrap());
    let (read, peer) = Peer::request();
    let mut request = cell.limited(read);
    let mut stall_ended = None;
    let (mut taken, mut looped) = (0, Duration::ZERO);
    let reply = loop {
        tokio::select! {
            biased;
            reply = &mut request => break reply,
            _ = messages.next(), if looped < LONGEST_LOOP => {
                if taken == 0 {
                    peer.reply();
                    cell.stall()?;
                }
                taken += 1;
                looped = stall_ended.get_or_insert_with(Instant::now).elapsed();
            }
        }
    };
    if taken == 0 {
        cell.in_time()?;
    }
    let was_cut_short = looped >= LONGEST_LOOP && taken < 1_000;
    if was_cut_short || looped >= LONGEST_LOOP * 3 / 2 {
        return Err(Fault::SlowSetUp);
    }
    none_expired([reply])
}

/// As in `runtime.spawn(scope(None, ..))`, where the scope can't see the runtime.
pub async fn a_root_scope_is_made_outside(cell: Cell) -> Outcome {
    let outside = thread::spawn(|| tickwheel::scope(None, |_| a_sibling_stalls(cell)));
    let root = tokio::spawn(outside.join().unwrap());
    root.await.unwrap().expect("the root has no deadline")
}

pub async fn the_body_waits_for_tokios_sleep(cell: Cell) -> Outcome {
    let nap = tokio::time::sleep(cell.limit / 2);
    let (request, was_polled) = spawn_watched(cell.limited(nap));
    was_polled.await.unwrap();
    cell.stall()?;
    none_expired([request.await.unwrap()])
}
