//! A block that is made outside a runtime takes the background timer, but doesn't pass it inward.

use std::future::pending;

use conformance::in_own_process;
use tickwheel::{Timer, idle, scope, sleep, timeout};
use tokio::runtime::{Builder, Runtime};

use crate::{HOUR, ms};

fn with_the_adapter(test: impl FnOnce(Runtime)) {
    in_own_process(|| {
        tickwheel_tokio::install();
        test(Builder::new_current_thread().enable_time().build().unwrap());
    });
}

async fn program() {
    sleep(ms(2)).await;
    assert!(timeout(ms(2), pending::<()>()).await.is_err());
    assert!(scope(ms(2), |_| pending::<()>()).await.is_err());
}

#[cfg(target_os = "linux")]
#[test]
fn the_timeouts_inside_it_start_no_thread() {
    with_the_adapter(|runtime| {
        let threads = crate::thread_count();
        runtime.block_on(scope(None, |_| program())).unwrap();
        runtime.block_on(idle(None).scope(|_| program())).unwrap();
        runtime.block_on(timeout(None, program())).unwrap();
        assert_eq!(crate::thread_count(), threads);
    });
}

#[test]
fn the_background_thread_keeps_only_its_own_deadline() {
    with_the_adapter(|runtime| {
        runtime.block_on(scope(HOUR, |_| program())).unwrap();
        runtime.block_on(timeout(HOUR, program())).unwrap();
        assert_eq!(Timer::background().stats().fired, 0);
    });
}
