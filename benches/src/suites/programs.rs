//! What a limit adds to a whole program: its time with the limits, less its time without.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::time::Instant;

use super::blocks::LIMIT;
use super::in_tasks::{busy_runtime, the_clock_alone, time_task};
use super::{Side, Suite};
use crate::Adapter;
use crate::last_activity::LastActivity;
use crate::runtimes::Scheduler::{self, OneThread, TwoWorkers};

const TASKS: u64 = 1_000;
const MESSAGES_EACH: u64 = 100;
const REQUEST_WAVES: u64 = 20;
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

type Program = fn() -> BoxFuture<'static, ()>;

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
        let side = |name, scheduler, program| added(name, scheduler, program, programs.bare);
        let mut sides = vec![side("tickwheel", scheduler, programs.tickwheel)];
        for (name, scheduler) in scheduler.tokio_timers() {
            sides.push(side(name, scheduler, programs.tokio));
        }
        sides.push(side("pingora", scheduler, programs.pingora));
        let name = format!("Timeout, {adapter}: added to {work}");
        suite(name, adapter, programs.operations, sides)
    };
    let messages = || programs!(timed_messages, TASKS * MESSAGES_EACH);
    let nested = programs!(nested_messages, TASKS * MESSAGES_EACH);
    let requests = programs!(requests, TASKS * REQUEST_WAVES);
    [
        suite("each message, one thread", OneThread, messages()),
        suite("each message, two workers", TwoWorkers, messages()),
        suite("each message inside an outer timeout", OneThread, nested),
        suite("a request that is a new task", OneThread, requests),
    ]
}

/// A new sleep for each message, raced with it in a `select!`.
pub(super) fn sleep_in_a_select(adapter: Adapter) -> Suite {
    let side = |name, program| added(name, OneThread, program, timed_messages::<Bare>);
    let sides = vec![
        side("tickwheel", timed_messages::<TickwheelSleep>),
        side("tokio", timed_messages::<TokioSleep>),
        side("futures-timer", timed_messages::<FuturesTimerSleep>),
    ];
    let name = format!("Sleep in a select, {adapter}: added to each message");
    suite(name, adapter, TASKS * MESSAGES_EACH, sides)
}

/// One deadline for each task, which every message moves later.
pub(super) fn moving_deadline(adapter: Adapter) -> Suite {
    let side = |name, program| added(name, OneThread, program, timed_messages::<Bare>);
    let sides = vec![
        side("tickwheel", || pairs(Player::play_in_idle_scope)),
        side("tokio-idiom", || pairs(Player::play_with_last_activity)),
        side("tokio", || pairs(Player::play_with_reset)),
    ];
    let name = format!("Idle limit, {adapter}: added to each message");
    suite(name, adapter, TASKS * MESSAGES_EACH, sides)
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

fn pairs<F>(play: fn(Player) -> F) -> BoxFuture<'static, ()>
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
        let tasks: Vec<_> = (0..TASKS / 2).flat_map(pair).collect();
        join_all(tasks).await.into_iter().for_each(Result::unwrap);
    })
}

fn timed_messages<G: Guard>() -> BoxFuture<'static, ()> {
    pairs(Player::play::<G>)
}

fn nested_messages<G: Guard>() -> BoxFuture<'static, ()> {
    pairs(|player| G::guard(OUTER_LIMIT, player.play::<G>()))
}

/// Tasks that each wait once and end, a thousand at a time.
fn requests<G: Guard>() -> BoxFuture<'static, ()> {
    Box::pin(async {
        for _ in 0..REQUEST_WAVES {
            let request = |_| tokio::spawn(G::guard(LIMIT, tokio::task::yield_now()));
            for task in Vec::from_iter((0..TASKS).map(request)) {
                task.await.unwrap();
            }
        }
    })
}

/// The time that `program` takes beyond that of `bare`.
fn added(name: &'static str, scheduler: Scheduler, program: Program, bare: Program) -> Side {
    Side::new(name, move || {
        let runtime = busy_runtime(scheduler);
        Box::new(move |iterations| {
            // The two take turns, so that a change in the machine's speed falls on both.
            let (mut whole, mut without) = (Duration::ZERO, Duration::ZERO);
            for _ in 0..iterations {
                whole += time_task(&runtime, program());
                without += time_task(&runtime, bare());
            }
            // criterion refuses a time of zero.
            whole.saturating_sub(without).max(Duration::from_nanos(1))
        })
    })
}

fn suite(name: String, adapter: Adapter, operations: u64, mut sides: Vec<Side>) -> Suite {
    sides.push(the_clock_alone(operations));
    Suite {
        adapter,
        operations,
        span: Duration::from_millis(400),
        ..Suite::new(name, sides)
    }
}
