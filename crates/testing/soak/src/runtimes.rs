use std::{fmt, thread};

use clap::ValueEnum;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use tickwheel::Timer;
use tokio::runtime::Builder;

pub type Spawn<'a> = &'a dyn Fn(BoxFuture<'static, ()>);

#[derive(Clone, Copy, ValueEnum)]
pub enum Runtime {
    Tokio,
    TokioCurrentThread,
    Smol,
    AsyncStd,
    Background,
}

impl Runtime {
    /// smol's adapter is not installed, as it would take the place of the background timer.
    pub fn is_found_by_free_functions(self) -> bool {
        !matches!(self, Runtime::Smol | Runtime::AsyncStd)
    }

    /// Calls `soak` on this thread, while the runtime runs on others.
    pub fn run<R>(self, soak: impl FnOnce(Timer, Spawn) -> R) -> R {
        match self {
            Runtime::Tokio => on_tokio(Builder::new_multi_thread(), soak),
            Runtime::TokioCurrentThread => on_tokio(Builder::new_current_thread(), soak),
            Runtime::Smol => soak(tickwheel_smol::timer(), &|task| smol::spawn(task).detach()),
            Runtime::AsyncStd => soak(tickwheel_async_std::timer(), &|task| {
                async_std::task::spawn(task);
            }),
            Runtime::Background => soak(Timer::background(), &on_its_own_thread),
        }
    }
}

pub fn on_its_own_thread(task: BoxFuture<'static, ()>) {
    thread::spawn(|| futures::executor::block_on(task));
}

fn on_tokio<R>(mut builder: Builder, soak: impl FnOnce(Timer, Spawn) -> R) -> R {
    tickwheel_tokio::install();
    let runtime = builder.enable_time().build().expect("tokio starts");
    let timer = runtime.block_on(async { tickwheel_tokio::timer() });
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
