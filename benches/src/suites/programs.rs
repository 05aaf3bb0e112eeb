//! Whole programs, each written with every library's limits and with none.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::time::Instant;

use super::Suite;
use super::added::{self, Program};
use super::blocks::LIMIT;
use crate::Adapter;
use crate::last_activity::LastActivity;
use crate::runtimes::Scheduler::{self, OneThread, TwoWorkers};

const MESSAGES: u64 = 100_000;
const MESSAGES_EACH: u64 = 100;
const REQUESTS: u64 = 20_000;
const REQUESTS_AT_ONCE: u64 = 1_000;
const OUTER_LIMIT: Duration = Duration::from_secs(60);

/// One way of putting a limit on a future that ends in time.
trait Guard: 'static {
    fn guard<F: Future + Send>(
        limit: Duration,
        future: F,
    ) -> impl Future<Output = F::Output> + Send;
}

macro_rules! guard {
    ($name:ident, $timeout:path) => {
        struct $name;

        impl Guard for $name {
            async fn guard<F: Future + Send>(limit: Duration, future: F) -> F::Output {
                $timeout(limit, future).await.unwrap()
            }
        }
    };
}

guard!(Tickwheel, tickwheel::timeout);
guard!(Tokio, tokio::time::timeout);
guard!(Pingora, pingora_timeout::timeout);

/// A guard that races the future with a new sleep.
macro_rules! select_guard {
    ($name:ident, $sleep:path) => {
        struct $name;

        impl Guard for $name {
            async fn guard<F: Future + Send>(limit: Duration, future: F) -> F::Output {
                tokio::select! {
                    biased;
                    output = future => output,
                    () = $sleep(limit) => panic!("the sleep won"),
                }
            }
        }
    };
}

select_guard!(TickwheelSleep, tickwheel::sleep);
select_guard!(TokioSleep, tokio::time::sleep);
select_guard!(FuturesTimerSleep, futures_timer::Delay::new);

struct Bare;

impl Guard for Bare {
    async fn guard<F: Future + Send>(_: Duration, future: F) -> F::Output {
        future.await
    }
}

/// One program, written with each library's timeout and with none.
struct Programs {
    tickwheel: Program,
    tokio: Program,
    pingora: Program,
    bare: Program,
    operations: u64,
}

macro_rules! programs {
    ($program:ident, $operations:expr) => {
        Programs {
            tickwheel: $program::<Tickwheel>,
            tokio: $program::<Tokio>,
            pingora: $program::<Pingora>,
            bare: $program::<Bare>,
            operations: $operations,
        }
    };
}

pub(super) fn timeouts(adapter: Adapter) -> [Suite; 4] {
    let suite = |work, scheduler: Scheduler, programs: Programs| {
        let mut sides = vec![("tickwheel", scheduler, programs.tickwheel)];
        for (name, scheduler) in scheduler.tokio_timers() {
            sides.push((name, scheduler, programs.tokio));
        }
        sides.push(("pingora", scheduler, programs.pingora));
        let name = format!("Timeout, {adapter}: added to {work}");
        added::suite(name, adapter, programs.operations, &sides, programs.bare)
    };
    let messages = || programs!(timed_messages, MESSAGES);
    let nested = programs!(nested_messages, MESSAGES);
    let requests = programs!(requests, REQUESTS);
    [
        suite("each message, one thread", OneThread, messages()),
        suite("each message, two workers", TwoWorkers, messages()),
        suite("each message inside an outer timeout", OneThread, nested),
        suite("a request that is a new task", OneThread, requests),
    ]
}

/// A new sleep for each message, raced with it in a `select!`.
pub(super) fn sleep_in_a_select(adapter: Adapter) -> Suite {
    let sides: [(_, Program); 3] = [
        ("tickwheel", timed_messages::<TickwheelSleep>),
        ("tokio", timed_messages::<TokioSleep>),
        ("futures-timer", timed_messages::<FuturesTimerSleep>),
    ];
    added_to_each_message("Sleep in a select", adapter, sides)
}

/// One deadline for each task, which every message moves later.
pub(super) fn moving_deadline(adapter: Adapter) -> Suite {
    let sides: [(_, Program); 3] = [
        ("tickwheel", |count| {
            pairs(count, Player::play_in_idle_scope)
        }),
        ("tokio-idiom", |count| {
            pairs(count, Player::play_with_last_activity)
        }),
        ("tokio", |count| pairs(count, Player::play_with_reset)),
    ];
    added_to_each_message("Idle limit", adapter, sides)
}

fn added_to_each_message(
    what: &str,
    adapter: Adapter,
    sides: [(&'static str, Program); 3],
) -> Suite {
    let name = format!("{what}, {adapter}: added to each message");
    let sides = sides.map(|(name, program)| (name, OneThread, program));
    added::suite(name, adapter, MESSAGES, &sides, timed_messages::<Bare>)
}

/// One of two tasks that send a message back and forth.
struct Player {
    sender: Sender<()>,
    receiver: Receiver<()>,
}

impl Player {
    fn answer(&self) {
        // The last message has no one left to take it.
        let _ = self.sender.try_send(());
    }

    async fn play<G: Guard>(mut self) {
        for _ in 0..MESSAGES_EACH {
            G::guard(LIMIT, self.receiver.recv()).await.unwrap();
            self.answer();
        }
    }

    async fn play_in_idle_scope(mut self) {
        let block = tickwheel::idle(LIMIT).scope(|activity| async move {
            for _ in 0..MESSAGES_EACH {
                self.receiver.recv().await.unwrap();
                activity.touch();
                self.answer();
            }
        });
        block.await.unwrap();
    }

    async fn play_with_last_activity(mut self) {
        let mut idle = pin!(LastActivity::until(Instant::now() + LIMIT));
        for _ in 0..MESSAGES_EACH {
            self.receive_before(idle.as_mut()).await;
            idle.as_mut().put_off(Instant::now() + LIMIT);
            self.answer();
        }
    }

    async fn play_with_reset(mut self) {
        let mut idle = pin!(tokio::time::sleep(LIMIT));
        for _ in 0..MESSAGES_EACH {
            self.receive_before(idle.as_mut()).await;
            idle.as_mut().reset(Instant::now() + LIMIT);
            self.answer();
        }
    }

    /// A biased `select!` over a message and a sleep.
    async fn receive_before(&mut self, mut sleep: Pin<&mut impl Future>) {
        let mut message = pin!(self.receiver.recv());
        let select = poll_fn(|cx| {
            let message = message.as_mut().poll(cx);
            assert!(message.is_ready() || sleep.as_mut().poll(cx).is_pending());
            message
        });
        select.await.unwrap();
    }
}

fn pairs<F>(messages: u64, play: fn(Player) -> F) -> BoxFuture<'static, ()>
where
    F: Future<Output = ()> + Send + 'static,
{
    Box::pin(async move {
        let pair = |_| {
            let ((serve, served), (answer, answered)) = (channel(1), channel(1));
            serve.try_send(()).unwrap();
            [(answer, served), (serve, answered)]
                .map(|(sender, receiver)| tokio::spawn(play(Player { sender, receiver })))
        };
        let tasks: Vec<_> = (0..messages / MESSAGES_EACH / 2).flat_map(pair).collect();
        join_all(tasks).await.into_iter().for_each(Result::unwrap);
    })
}

fn timed_messages<G: Guard>(messages: u64) -> BoxFuture<'static, ()> {
    pairs(messages, Player::play::<G>)
}

fn nested_messages<G: Guard>(messages: u64) -> BoxFuture<'static, ()> {
    pairs(messages, |player| G::guard(OUTER_LIMIT, player.play::<G>()))
}

/// Tasks that each wait once and end, a thousand at a time.
fn requests<G: Guard>(count: u64) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        for _ in 0..count / REQUESTS_AT_ONCE {
            let request = |_| tokio::spawn(G::guard(LIMIT, tokio::task::yield_now()));
            for task in Vec::from_iter((0..REQUESTS_AT_ONCE).map(request)) {
                task.await.unwrap();
            }
        }
    })
}
