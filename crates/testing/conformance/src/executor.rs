//! The executors, each set up as its users would.

use std::sync::Arc;

use futures::future::BoxFuture;
use tickwheel::{ManualClock, Timer};
use tokio::runtime::Builder;

/// An executor, with the timer that belongs to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Executor {
    /// `ManualClock::block_on`.
    Manual,
    /// tokio with `start_paused`.
    TokioPaused,
    /// tokio on one thread.
    TokioCurrentThread,
    /// tokio with two workers.
    TokioMultiThread,
    /// smol with two workers.
    Smol,
    /// async-std.
    AsyncStd,
    /// `futures::executor`, with the background thread keeping the time.
    Background,
}

impl Executor {
    /// Those that have a real clock.
    pub const REAL: [Executor; 5] = [
        Executor::TokioCurrentThread,
        Executor::TokioMultiThread,
        Executor::Smol,
        Executor::AsyncStd,
        Executor::Background,
    ];

    /// Runs the future from `main`, as a spawned task where that is safe.
    pub(crate) fn block_on<T: Send + 'static>(
        self,
        main: impl FnOnce(Host) -> BoxFuture<'static, T>,
    ) -> T {
        let tasks = Arc::new(smol::Executor::new());
        let host = |timer, manual| Host {
            executor: self,
            timer,
            manual,
            tasks: tasks.clone(),
        };
        match self {
            Executor::Manual => {
                let clock = ManualClock::new();
                let host = host(clock.timer(), Some(clock.clone()));
                clock.block_on(tasks.run(tasks.spawn(main(host))))
            }
            Executor::TokioPaused | Executor::TokioCurrentThread | Executor::TokioMultiThread => {
                tickwheel_tokio::install();
                let runtime = self.tokio_builder().enable_all().build().unwrap();
                runtime.block_on(async {
                    let main = main(host(tickwheel_tokio::timer(), None));
                    tokio::spawn(main).await.unwrap()
                })
            }
            // Only one of the other timers could be installed, so each is made current instead.
            Executor::Smol => std::thread::scope(|threads| {
                let timer = tickwheel_smol::timer();
                let (_running, stopped) = smol::channel::bounded::<()>(1);
                threads.spawn(|| smol::block_on(tasks.run(async move { stopped.recv().await })));
                let main = timer.with_current(main(host(timer.clone(), None)));
                smol::block_on(tasks.run(tasks.spawn(main)))
            }),
            // Its workers serve the whole process, and some scenarios block their thread.
            Executor::AsyncStd => {
                let timer = tickwheel_async_std::timer();
                async_std::task::block_on(timer.with_current(main(host(timer.clone(), None))))
            }
            Executor::Background => {
                let main = main(host(Timer::background(), None));
                futures::executor::block_on(tasks.run(tasks.spawn(main)))
            }
        }
    }

    fn tokio_builder(self) -> Builder {
        let mut builder = match self {
            Executor::TokioMultiThread => Builder::new_multi_thread(),
            _ => Builder::new_current_thread(),
        };
        #[cfg(feature = "paused")]
        builder.start_paused(self == Executor::TokioPaused);
        builder.worker_threads(2);
        builder
    }
}

/// An executor while it runs.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub executor: Executor,
    pub timer: Timer,
    pub manual: Option<ManualClock>,
    /// For smol, and for the executors that can't spawn.
    tasks: Arc<smol::Executor<'static>>,
}

impl Host {
    pub fn spawn(&self, task: BoxFuture<'static, ()>) {
        match self.executor {
            Executor::Manual | Executor::Background => self.tasks.spawn(task).detach(),
            Executor::Smol => self.tasks.spawn(self.timer.with_current(task)).detach(),
            Executor::AsyncStd => drop(async_std::task::spawn(self.timer.with_current(task))),
            _ => drop(tokio::spawn(task)),
        }
    }

    /// Lets time pass while the calling task keeps its thread.
    pub fn burn(&self, duration: std::time::Duration) {
        match (&self.manual, self.executor) {
            (Some(clock), _) => clock.advance(duration),
            // Its first poll moves the clock, and the rest is only a yield.
            #[cfg(feature = "paused")]
            (_, Executor::TokioPaused) => {
                futures::FutureExt::now_or_never(tokio::time::advance(duration));
            }
            _ => std::thread::sleep(duration),
        }
    }

    /// The time, read without tickwheel's help where that can be done.
    pub fn reference_now(&self) -> std::time::Instant {
        match self.executor {
            Executor::Manual => self.timer.now().into(),
            Executor::TokioPaused => tokio::time::Instant::now().into_std(),
            _ => std::time::Instant::now(),
        }
    }
}
