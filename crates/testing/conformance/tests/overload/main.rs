//! tokio under load, on the real clock. Where tokio's own timer does the right thing it runs too, as
//! the control.

mod coop_budget;
mod last_timeout;
mod mixed_timers;
mod neighbours;
mod nested_blocks;
mod nested_runtimes;
mod order;
mod shedding;
mod short_waits;
mod stalls;

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

const HOUR: Duration = Duration::from_secs(3_600);

/// How long to wait for what must happen, before calling it a hang.
const PATIENCE: Duration = Duration::from_secs(60);

const fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

fn one_thread() -> Runtime {
    build(&mut Builder::new_current_thread())
}

fn workers(count: usize) -> Runtime {
    build(Builder::new_multi_thread().worker_threads(count))
}

fn build(builder: &mut Builder) -> Runtime {
    tickwheel_tokio::install();
    builder.enable_all().build().unwrap()
}

fn single_threads() -> [Runtime; 2] {
    [one_thread(), workers(1)]
}

fn as_task<T: Send + 'static>(
    runtime: &Runtime,
    task: impl Future<Output = T> + Send + 'static,
) -> T {
    runtime.block_on(runtime.spawn(task)).unwrap()
}

/// The ways of putting a limit on a future.
#[derive(Clone, Copy, Debug)]
enum Limiter {
    Tokio,
    Timeout,
    Scope,
    IdleScope,
    IdleStream,
    Watchdog,
}

impl Limiter {
    const ALL: [Limiter; 6] = [
        Limiter::Tokio,
        Limiter::Timeout,
        Limiter::Scope,
        Limiter::IdleScope,
        Limiter::IdleStream,
        Limiter::Watchdog,
    ];

    /// `None` if the limit expired.
    async fn run<F: Future>(self, limit: Duration, future: F) -> Option<F::Output> {
        let (mut future, limits) = (Box::pin(future), tickwheel::idle(limit));
        match self {
            Limiter::Tokio => tokio::time::timeout(limit, future).await.ok(),
            Limiter::Timeout => tickwheel::timeout(limit, future).await.ok(),
            Limiter::Scope => tickwheel::scope(limit, |_| future).await.ok(),
            Limiter::IdleScope => limits.scope(|_| future).await.ok(),
            Limiter::IdleStream => {
                let mut items = limits.stream(futures::stream::once(future));
                futures::StreamExt::next(&mut items).await?.ok()
            }
            Limiter::Watchdog => {
                let (mut watchdog, write) = (limits.watchdog(), tickwheel::Direction::Write);
                let watch = |cx: &mut std::task::Context<'_>| {
                    watchdog.watch_wait(write, cx, |cx| future.as_mut().poll(cx))
                };
                std::future::poll_fn(watch).await.ok()
            }
        }
    }
}
