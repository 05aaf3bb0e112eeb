//! A thousand blocks, one within another.

use std::future::pending;
use std::sync::Mutex;

use conformance::{Run, in_virtual_time_only, on_every_executor};
use futures::FutureExt;
use futures::future::BoxFuture;
use tickwheel::{current_deadline, shield, timeout_at};

use crate::bystanders::{Bystanders, FAULT};

in_virtual_time_only![a_thousand_nested_blocks_on_one_instant];

on_every_executor![
    a_thousand_nested_blocks_with_the_earliest_in_the_middle,
    a_thousand_nested_blocks_around_a_shield,
];

const DEPTH: usize = 1_000;

/// Runs `body` in blocks numbered from the outside in, and returns those that reported an expiry.
async fn expiries(t: &Run, ms_of: fn(usize) -> u64, body: BoxFuture<'_, ()>) -> Vec<usize> {
    let reported = Mutex::new(Vec::new());
    let log = &reported;
    let enclose = |inner, level| {
        let report =
            move |outcome: Result<(), _>| log.lock().unwrap().extend(outcome.err().map(|_| level));
        timeout_at(t.at(ms_of(level)), inner).map(report).boxed()
    };
    (0..DEPTH).rev().fold(body, enclose).await;
    reported.into_inner().unwrap()
}

async fn a_thousand_nested_blocks_on_one_instant(t: &Run) {
    let bystanders = Bystanders::arm(t);
    assert_eq!(expiries(t, |_| FAULT, pending().boxed()).await, [0]);
    t.assert_now(FAULT);
    bystanders.assert_unharmed().await;
}

async fn a_thousand_nested_blocks_with_the_earliest_in_the_middle(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let body = async {
        assert_eq!(current_deadline(), Some(t.at(FAULT)));
        pending().await
    };
    let ms_of = |level: usize| FAULT + 1_000 * level.abs_diff(DEPTH / 2) as u64;
    assert_eq!(expiries(t, ms_of, body.boxed()).await, [DEPTH / 2]);
    t.assert_now(FAULT);
    bystanders.assert_unharmed().await;
}

async fn a_thousand_nested_blocks_around_a_shield(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let body = shield(t.until(FAULT + 100)).then(|()| pending());
    assert_eq!(expiries(t, |_| FAULT, body.boxed()).await, [0]);
    t.assert_now(FAULT + 100);
    bystanders.assert_unharmed().await;
}
