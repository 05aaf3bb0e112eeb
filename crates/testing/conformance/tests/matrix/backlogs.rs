//! Much that is ready at once: replies, messages, ticks and expiries.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use conformance::count_polls;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt, poll};
use tokio::sync::{mpsc, oneshot};
use tokio::task::unconstrained;
use tokio::time::sleep;

use crate::cell::{Cell, Outcome, none_expired, require};
use crate::kind::Kind;

const COUNT: usize = 1_000;

/// As many ticks of a millisecond as there are in `LONG_AGO`.
const BACKLOG: usize = 20_000;
const LONG_AGO: Duration = Duration::from_secs(20);

pub async fn replies_are_collected_late(cell: Cell) -> Outcome {
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..COUNT).map(|_| oneshot::channel()).unzip();
    let mut requests =
        FuturesUnordered::from_iter(receivers.into_iter().map(|it| cell.limited(it)));
    let first = unconstrained(async { poll!(requests.next()) }).await;
    senders.into_iter().for_each(|it| _ = it.send(()));
    cell.in_time()?;
    require(first.is_pending(), "one expired early")?;
    sleep(cell.past_the_limit()).await;
    none_expired(requests.collect::<Vec<_>>().await)
}

pub async fn a_zero_limit_drains_a_channel(cell: Cell) -> Outcome {
    let (sender, mut receiver) = mpsc::channel(COUNT);
    (0..COUNT).for_each(|n| sender.try_send(n).unwrap());
    while let Some(_message) = cell.kind.within(Duration::ZERO, receiver.recv()).await {}
    require(receiver.is_empty(), format!("{} left", receiver.len()))
}

/// Takes one of `steps` after another, beside a task that is ready to run.
async fn a_neighbour_runs(mut steps: BoxStream<'_, Outcome>) -> Outcome {
    let has_run = Arc::new(AtomicBool::new(false));
    let flag = has_run.clone();
    tokio::spawn(async move { flag.store(true, Relaxed) });
    // This takes the neighbour's place in the worker's slot for the newest task, which tokio treats
    // apart: it would let even its own interval go on for a second round.
    tokio::spawn(async {});
    let mut taken = 0;
    while taken < BACKLOG {
        steps.next().await.unwrap()?;
        if has_run.load(Relaxed) {
            break;
        }
        taken += 1;
    }
    require(taken <= 128, format!("the neighbour waited for {taken}"))
}

/// Each tick is taken under the limit, where a yield must not cost it its win.
pub async fn an_interval_is_far_behind(cell: Cell) -> Outcome {
    let (start, period) = (Instant::now() - LONG_AGO, Duration::from_millis(1));
    let ticks = if cell.kind == Kind::Tokio {
        let mut interval = tokio::time::interval_at(start.into(), period);
        stream::poll_fn(move |cx| interval.poll_tick(cx).map(|_| Some(()))).boxed()
    } else {
        tickwheel::interval_at(start, period).map(drop).boxed()
    };
    let steps = stream::unfold((cell, ticks), |(cell, mut ticks)| async {
        let tick = cell.limited(ticks.next()).await;
        Some((none_expired([tick]), (cell, ticks)))
    });
    a_neighbour_runs(steps.boxed()).await
}

pub async fn expiries_are_always_ready(cell: Cell) -> Outcome {
    let expire = move |()| {
        cell.kind
            .within(Duration::ZERO, pending::<()>())
            .map(|_| Ok(()))
    };
    a_neighbour_runs(stream::repeat(()).then(expire).boxed()).await
}

pub async fn a_past_sleep_beats_a_zero_limit(cell: Cell) -> Outcome {
    let (past, mut outcomes) = (Instant::now() - LONG_AGO, Vec::new());
    for _ in 0..BACKLOG {
        let nap = match cell.kind {
            Kind::Tokio => tokio::time::sleep_until(past.into()).boxed(),
            _ => tickwheel::sleep_until(past).boxed(),
        };
        outcomes.push(cell.kind.within(Duration::ZERO, nap).await);
    }
    let expired = outcomes.iter().filter(|it| it.is_none()).count();
    require(expired == 0, format!("{expired} of {BACKLOG} expired"))
}

/// They must take next to no time. A clock would show the machine's load, so this counts what takes
/// time instead: the runtime's sleeps, and polls.
async fn expire_in_turn(cell: &Cell, limits: Vec<BoxFuture<'static, Option<()>>>) -> Outcome {
    sleep(cell.past_the_limit()).await;
    let before = cell.parks();
    let in_turn = async {
        for limit in limits {
            limit.await;
        }
    };
    let ((), polls) = count_polls(in_turn).await;
    let parks = cell.parks() - before;
    let is_quick = parks <= 10 && polls <= 20 * COUNT;
    require(is_quick, format!("{parks} sleeps and {polls} polls"))
}

pub async fn old_waits_are_awaited_in_turn(cell: Cell) -> Outcome {
    let mut limits = Vec::new();
    for _ in 0..COUNT {
        let mut limit = cell.limited(pending());
        if unconstrained(async { poll!(&mut limit).is_ready() }).await {
            cell.in_time()?;
            return require(false, "one expired early");
        }
        limits.push(limit);
    }
    expire_in_turn(&cell, limits).await
}

pub async fn old_deadlines_are_awaited_in_turn(cell: Cell) -> Outcome {
    let limit = |_| cell.kind.until(Instant::now(), pending().boxed());
    expire_in_turn(&cell, (0..COUNT).map(limit).collect()).await
}
