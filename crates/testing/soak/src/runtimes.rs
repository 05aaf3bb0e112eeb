use std::{fmt, thread};

use clap::ValueEnum;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use tickwheel::Timer;
use tokio::runtime::Builder;

pub type Spawn<'a> = &'a dyn Fn(BoxFuture<'static, ()>);

/// In the order in which they must run: an adapter stays installed, so those with none come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Runtime {
    Background,
    TokioNoAdapter,
    Tokio,
    TokioCurrentThread,
    Smol,
    AsyncStd,
}

impl Runtime {
    /// smol's adapter is not installed, as it would take the place of the background timer.
    pub fn is_found_by_free_functions(self) -> bool {
        !matches!(self, Runtime::Smol | Runtime::AsyncStd)
    }

    /// Calls `soak` on this thread, while the runtime runs on others.
    pub fn run<R>(self, soak: impl FnOnce(Timer, Spawn) -> R) -> R {
        match self {
            Runtime::Background => soak(Timer::background(), &on_its_own_thread),
            Runtime::TokioNoAdapter => {
                on_tokio(Builder::new_multi_thread(), Timer::background, soak)
            }
            Runtime::Tokio => on_tokio(Builder::new_multi_thread(), install_adapter, soak),
            Runtime::TokioCurrentThread => {
                on_tokio(Builder::new_current_thread(), install_adapter, soak)
            }
            Runtime::Smol => soak(tickwheel_smol::timer(), &|task| smol::spawn(task).detach()),
            Runtime::AsyncStd => soak(tickwheel_async_std::timer(), &|task| {
                async_std::task::spawn(task);
            }),
        }
    }
}

pub fn on_its_own_thread(task: BoxFuture<'static, ()>) {
    thread::spawn(|| futures::executor::block_on(task));
}

fn install_adapter() -> Timer {
    tickwheel_tokio::install();
    tickwheel_tokio::timer()
}

fn on_tokio<R>(
    mut builder: Builder,
    timer: fn() -> Timer,
    soak: impl FnOnce(Timer, Spawn) -> R,
) -> R {
    let runtime = builder.enable_time().build().expect("tokio starts");
    let timer = runtime.block_on(async { timer() });
    thread::scope(|scope| {
        let (_running, stopped) = oneshot::channel::<()>();
        scope.spawn(|| runtime.block_on(stopped));
        soak(timer, &|task| drop(runtime.spawn(task)))
    })
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
