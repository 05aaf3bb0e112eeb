//! Helpers that several test binaries include.

// Each binary uses only some of them.
#![allow(dead_code, unused_imports)]

pub mod allocator;

use std::time::Duration;

pub use conformance::ByHand;

pub const HOUR: Duration = Duration::from_secs(3_600);

/// How long to wait for what must happen, before calling it a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

/// A waker that calls `f`.
pub fn waker_from(f: impl Fn() + Send + Sync + 'static) -> std::task::Waker {
    struct Calls<F>(F);
    impl<F: Fn()> std::task::Wake for Calls<F> {
        fn wake(self: std::sync::Arc<Self>) {
            (self.0)()
        }
    }
    std::sync::Arc::new(Calls(f)).into()
}

#[track_caller]
pub fn wait_with(waker: &std::task::Waker, future: &mut (impl Future + Unpin)) {
    let mut cx = std::task::Context::from_waker(waker);
    assert!(std::pin::Pin::new(future).poll(&mut cx).is_pending());
}

pub fn paused_tokio() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

pub fn tokio_with_two_workers() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_time().worker_threads(2).build().unwrap()
}

#[cfg(target_os = "linux")]
pub fn thread_count() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}
