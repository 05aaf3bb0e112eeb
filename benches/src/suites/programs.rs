//! What a timeout adds to a whole program: its time with timeouts, less its time without.

use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::blocks::LIMIT;
use super::in_tasks::{busy_runtime, time_task};
use super::{Side, Suite};

const TASKS: u64 = 1_000;
const MESSAGES_EACH: u64 = 100;
const REQUEST_WAVES: u64 = 20;

/// One way of putting a limit on a future that ends in time.
trait Guard: 'static {
    fn guard<F: Future + Send>(future: F) -> impl Future<Output = F::Output> + Send;
}

struct Tickwheel;
struct Tokio;
struct Bare;

impl Guard for Tickwheel {
    async fn guard<F: Future + Send>(future: F) -> F::Output {
        tickwheel::timeout(LIMIT, future).await.unwrap()
    }
}

impl Guard for Tokio {
    async fn guard<F: Future + Send>(future: F) -> F::Output {
        tokio::time::timeout(LIMIT, future).await.unwrap()
    }
}

impl Guard for Bare {
    async fn guard<F: Future + Send>(future: F) -> F::Output {
        future.await
    }
}

type Program = fn() -> BoxFuture<'static, ()>;

pub(super) fn all() -> [Suite; 3] {
    let messages: [Program; 3] = [pairs::<Tickwheel>, pairs::<Tokio>, pairs::<Bare>];
    let requests: [Program; 3] = [waves::<Tickwheel>, waves::<Tokio>, waves::<Bare>];
    let each_message = |name, threads| suite(name, threads, TASKS * MESSAGES_EACH, messages);
    [
        each_message("each message between 1,000 tasks, one thread", 1),
        each_message("each message between 1,000 tasks, two workers", 2),
        suite(
            "each request that is a new task",
            1,
            TASKS * REQUEST_WAVES,
            requests,
        ),
    ]
}

/// Tasks in pairs, which send a message back and forth.
fn pairs<G: Guard>() -> BoxFuture<'static, ()> {
    let player = async |sender: Sender<()>, mut receiver: Receiver<()>| {
        for _ in 0..MESSAGES_EACH {
            G::guard(receiver.recv()).await.unwrap();
            // The last message has no one left to take it.
            let _ = sender.try_send(());
        }
    };
    Box::pin(async move {
        let pair = |_| {
            let ((serve, served), (answer, answered)) = (channel(1), channel(1));
            serve.try_send(()).unwrap();
            [player(answer, served), player(serve, answered)].map(tokio::spawn)
        };
        let tasks: Vec<_> = (0..TASKS / 2).flat_map(pair).collect();
        join_all(tasks).await.into_iter().for_each(Result::unwrap);
    })
}

/// Tasks that each wait once and end, a thousand at a time.
fn waves<G: Guard>() -> BoxFuture<'static, ()> {
    Box::pin(async {
        for _ in 0..REQUEST_WAVES {
            let request = |_| tokio::spawn(G::guard(tokio::task::yield_now()));
            for task in Vec::from_iter((0..TASKS).map(request)) {
                task.await.unwrap();
            }
        }
    })
}

fn suite(name: &str, threads: usize, operations: u64, [ours, tokio, bare]: [Program; 3]) -> Suite {
    let side = |name, program: Program, less: Option<Program>| {
        Side::new(name, move || {
            let runtime = busy_runtime(threads);
            Box::new(move |iterations| {
                // The two take turns, so that a change in the machine's speed falls on both.
                let (mut whole, mut without) = (Duration::ZERO, Duration::ZERO);
                for _ in 0..iterations {
                    whole += time_task(&runtime, program());
                    without += less.map_or(Duration::ZERO, |less| time_task(&runtime, less()));
                }
                // criterion refuses a time of zero.
                whole.saturating_sub(without).max(Duration::from_nanos(1))
            })
        })
    };
    let sides = vec![
        side("tickwheel", ours, Some(bare)),
        side("tokio", tokio, Some(bare)),
        side("(all the rest)", bare, None),
    ];
    Suite {
        operations,
        span: Duration::from_millis(500),
        ..Suite::new(format!("Timeout: added to {name}"), sides)
    }
}
