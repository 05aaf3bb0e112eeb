//! The tokio runtimes that rows run on, and whether tickwheel's adapter is installed in them.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use tickwheel::Timer;
use tokio::runtime::{Builder, Runtime};

/// Which timer tickwheel's free functions use inside a tokio runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Adapter {
    /// The background thread's, as in a program that never calls `install()`.
    None,
    /// The runtime's, after `tickwheel_tokio::install()`.
    Tokio,
}

impl Adapter {
    pub(crate) const BOTH: [Adapter; 2] = [Adapter::None, Adapter::Tokio];

    /// Makes this the process's choice.
    ///
    /// # Panics
    ///
    /// For [`Adapter::None`], if an adapter is installed. That can't be undone, so a process must
    /// run its rows with no adapter first.
    pub fn select(self) {
        match self {
            Adapter::None => assert!(uses_background_timer(), "an adapter is installed"),
            Adapter::Tokio => tickwheel_tokio::install(),
        }
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Adapter::None => "no adapter",
            Adapter::Tokio => "adapter",
        })
    }
}

/// Whether a sleep that is made inside a tokio runtime waits on the background timer.
fn uses_background_timer() -> bool {
    tokio_on_this_thread().block_on(async {
        let waiting = || Timer::background().stats().waiting;
        let before = waiting();
        let mut sleep = tickwheel::sleep(Duration::from_secs(60));
        assert!(futures::poll!(&mut sleep).is_pending());
        waiting() > before
    })
}

/// For code that polls by hand from threads of its own. The one worker only drives the timers.
pub(crate) static TOKIO: LazyLock<Runtime> = LazyLock::new(|| {
    Adapter::Tokio.select();
    tokio_with_workers(1)
});

pub(crate) fn tokio_with_workers(workers: usize) -> Runtime {
    build(Builder::new_multi_thread().worker_threads(workers))
}

pub(crate) fn tokio_on_this_thread() -> Runtime {
    build(&mut Builder::new_current_thread())
}

/// The kinds of runtime that timed tasks run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheduler {
    OneThread,
    TwoWorkers,
    #[cfg(tokio_unstable)]
    TwoWorkersWithAltTimer,
}

impl Scheduler {
    pub fn build(self) -> Runtime {
        match self {
            Scheduler::OneThread => tokio_on_this_thread(),
            Scheduler::TwoWorkers => tokio_with_workers(2),
            #[cfg(tokio_unstable)]
            Scheduler::TwoWorkersWithAltTimer => {
                let mut builder = Builder::new_multi_thread();
                build(builder.worker_threads(2).enable_alt_timer())
            }
        }
    }

    pub fn threads(self) -> usize {
        if self == Scheduler::OneThread { 1 } else { 2 }
    }

    /// The name and the runtime for each of tokio's timers. Its alternative timer needs
    /// `--cfg tokio_unstable`, and workers.
    pub fn tokio_timers(self) -> Vec<(&'static str, Scheduler)> {
        #[cfg(tokio_unstable)]
        if self == Scheduler::TwoWorkers {
            let alternative = ("tokio-alt", Scheduler::TwoWorkersWithAltTimer);
            return vec![("tokio", self), alternative];
        }
        vec![("tokio", self)]
    }
}

fn build(builder: &mut Builder) -> Runtime {
    builder.enable_all().build().expect("a tokio runtime")
}
