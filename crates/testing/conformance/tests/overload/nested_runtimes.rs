//! A block whose body blocks on another runtime, which then stands still.

use std::future::pending;
use std::sync::{Arc, mpsc};
use std::thread;

use tokio::runtime::Runtime;

use crate::{Limiter, PATIENCE, as_task, ms, one_thread, workers};

/// A request that calls a blocking client, which has a runtime of its own, and then hangs.
fn assert_expires_after(call: fn(&Runtime)) {
    for limiter in [Limiter::Tokio, Limiter::Scope, Limiter::Timeout] {
        for has_waited in [false, true] {
            let client = Arc::new(one_thread());
            let in_task = client.clone();
            let body = async move {
                if has_waited {
                    tokio::task::yield_now().await;
                }
                tokio::task::block_in_place(|| call(&in_task));
                pending::<()>().await
            };
            let (report, outcome) = mpsc::channel();
            thread::spawn(move || report.send(as_task(&workers(2), limiter.run(ms(100), body))));
            assert_eq!(outcome.recv_timeout(PATIENCE), Ok(None), "{limiter:?}");
        }
    }
}

#[test]
fn a_shield_on_a_nested_runtime_leaves_the_block_on_its_own_timer() {
    assert_expires_after(|client| client.block_on(tickwheel::shield(async {})));
}

#[test]
fn a_budget_taken_on_a_nested_runtime_leaves_the_block_on_its_own_timer() {
    assert_expires_after(|client| client.block_on(async { drop(tickwheel::budget()) }));
}
