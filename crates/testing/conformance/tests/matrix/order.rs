//! Two limits that come due together.

use std::future::pending;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use futures::future::{BoxFuture, try_join};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::cell::{Cell, Flavor, Outcome, PATIENCE, require};
use crate::kind::{HOUR, Kind};
use crate::stalls::spawn_watched;

/// The first task to expire blocks until the second has, so the second must not wait for it.
pub async fn an_expired_task_blocks(cell: Cell) -> Outcome {
    let (has_expired, expired) = mpsc::channel();
    let block = move || expired.recv_timeout(PATIENCE).is_ok();
    let (first, flavor) = (cell.limited(pending::<()>()), cell.flavor);
    let (first, first_was_polled) = spawn_watched(async move {
        first.await;
        match flavor {
            // The only thread can't block and run the other task too.
            Flavor::CurrentThread => spawn_blocking(block).await.unwrap(),
            Flavor::MultiThread(_) => block(),
        }
    });
    let second = cell.kind.within(cell.limit * 5 / 4, pending::<()>());
    let (_, second_was_polled) = spawn_watched(second.map(move |_| has_expired.send(())));
    try_join(first_was_polled, second_was_polled).await.unwrap();

    // This puts the work on the worker that watched tokio's timer, which then no worker watches.
    sleep(cell.limit / 4).await;
    cell.in_time()?;
    thread::sleep(cell.limit * 3 / 2);
    require(first.await.unwrap(), "the second waited for the first")
}

/// Puts `inner` under ten levels of `FuturesUnordered`, each of which has idle children too.
fn bury<T: Send + 'static>(inner: BoxFuture<'static, T>) -> BoxFuture<'static, T> {
    (0..10).fold(inner, |inner, _| {
        let idle_children = (0..3).map(|_| pending().boxed());
        let mut level = FuturesUnordered::from_iter(idle_children.chain([inner]));
        Box::pin(async move { level.next().await.unwrap() })
    })
}

/// The kinds of the outer limit and the inner. Only blocks have an order among themselves, so a
/// wrapper is put between two of them instead.
fn outer_and_inner(cell: &Cell) -> (Kind, Kind) {
    match cell.kind {
        Kind::Tokio => (Kind::Tokio, Kind::Tokio),
        kind if kind.is_block() => (Kind::Timeout, kind),
        _ => (Kind::Timeout, Kind::Timeout),
    }
}

/// Puts a limit of the cell's kind that doesn't expire, and the levels, around `inner`.
fn between(cell: &Cell, inner: BoxFuture<'static, Option<()>>) -> BoxFuture<'static, ()> {
    bury(cell.kind.within(HOUR, inner).map(drop).boxed())
}

pub async fn two_limits_share_an_instant(cell: Cell) -> Outcome {
    let ((outer, inner), when) = (outer_and_inner(&cell), Instant::now() + cell.limit);
    let body = between(&cell, inner.until(when, pending().boxed()));
    require(
        outer.until(when, body).await.is_none(),
        "the inner reported",
    )
}

pub async fn a_stall_passes_two_limits(cell: Cell) -> Outcome {
    let (outer, inner) = outer_and_inner(&cell);
    let body = between(&cell, inner.within(cell.limit, pending()));
    let (outer, was_polled) = spawn_watched(outer.within(cell.limit, body));
    was_polled.await.unwrap();
    cell.stall()?;
    require(outer.await.unwrap().is_none(), "the inner reported")
}
