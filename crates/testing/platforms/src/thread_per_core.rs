//! monoio and compio, each set up as its users would, in real time.

use std::fs;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tickwheel::Timer;
use tickwheel::driver::{self, SystemClock};

/// Makes a test on each runtime for each scenario named.
#[macro_export]
macro_rules! on_every_executor {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            const SCENARIO: $crate::Scenario = |t| Box::pin(super::$scenario(t));

            #[test]
            fn monoio() {
                $crate::on_real_clocks(&[$crate::Executor::Monoio], SCENARIO);
            }

            #[test]
            fn compio() {
                $crate::on_real_clocks(&[$crate::Executor::Compio], SCENARIO);
            }
        }
    )+};
}

/// Makes no test, as these runtimes have no virtual time.
#[macro_export]
macro_rules! in_virtual_time_only {
    ($($scenario:ident),+ $(,)?) => {$(
        const _: $crate::Scenario = |t| Box::pin($scenario(t));
    )+};
}

/// A runtime. Neither uses io_uring, which a container may forbid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Executor {
    /// monoio on epoll.
    Monoio,
    /// compio on `polling`.
    Compio,
}

impl Executor {
    /// Both.
    pub const REAL: [Executor; 2] = [Executor::Monoio, Executor::Compio];

    /// Runs the future from `main` as a spawned task, with `driver::local`'s timer.
    pub fn run<F: Future + 'static>(self, main: impl FnOnce(Timer) -> F) -> F::Output {
        let output = match self {
            Executor::Monoio => {
                let builder = monoio::RuntimeBuilder::<monoio::LegacyDriver>::new();
                builder.enable_timer().build().unwrap().block_on(async {
                    let (timer, driver) = driver::local(SystemClock, |when| {
                        monoio::time::sleep_until(Instant::from(when).into())
                    });
                    monoio::spawn(driver);
                    monoio::spawn(main(timer)).await
                })
            }
            Executor::Compio => compio::runtime::Runtime::new().unwrap().block_on(async {
                let (timer, driver) =
                    driver::local(SystemClock, |when| compio::time::sleep_until(when.into()));
                compio::runtime::spawn(driver).detach();
                compio::runtime::spawn(main(timer)).await.unwrap()
            }),
        };
        assert!(!has_timer_thread(), "the background thread was started");
        output
    }

    pub(crate) fn block_on<T: 'static>(
        self,
        main: impl FnOnce(Host) -> BoxFuture<'static, T>,
    ) -> T {
        let executor = self;
        self.run(|timer| main(Host { executor, timer }))
    }
}

fn has_timer_thread() -> bool {
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let mut names = threads.flat_map(|thread| fs::read_to_string(thread.path().join("comm")));
    names.any(|name| name.trim() == "tickwheel")
}

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub executor: Executor,
    pub timer: Timer,
}

impl Host {
    pub fn spawn(&self, task: BoxFuture<'static, ()>) {
        match self.executor {
            Executor::Monoio => drop(monoio::spawn(task)),
            Executor::Compio => compio::runtime::spawn(task).detach(),
        }
    }

    pub fn burn(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    pub fn reference_now(&self) -> Instant {
        Instant::now()
    }
}
