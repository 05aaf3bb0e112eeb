use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// For code that polls by hand from threads of its own. The one worker only drives the timers.
pub(crate) static TOKIO: LazyLock<Runtime> = LazyLock::new(|| tokio_with_workers(1));

pub(crate) fn tokio_with_workers(workers: usize) -> Runtime {
    build(Builder::new_multi_thread().worker_threads(workers))
}

pub(crate) fn tokio_on_this_thread() -> Runtime {
    build(&mut Builder::new_current_thread())
}

fn build(builder: &mut Builder) -> Runtime {
    tickwheel_tokio::install();
    builder.enable_all().build().expect("a tokio runtime")
}
