//! Waiting for a while on a job that is borrowed, and is meant to go on afterwards.

use std::pin::pin;

use conformance::{Run, on_every_executor};
use futures::future::{Either, select};
use tickwheel::{Elapsed, budget, detach, interruptible, sleep_until, timeout_at};

use super::Log;

on_every_executor![
    a_timeout_ends_the_calls_and_children_of_the_job,
    a_race_against_a_sleep_keeps_the_job,
    a_timeout_around_detach_keeps_the_job,
];

/// It works until 200, and so does its child. Gives the outcome of each.
async fn job(t: &Run, log: &Log) -> [Result<(), Elapsed>; 2] {
    let child = t.spawn(budget().run(t.until(200)));
    let own = match interruptible(t.until(200)).await {
        Ok(()) => Ok(()),
        Err(ending) => {
            let roll_back = log.after(t, 20, "rolled back");
            Err(ending.clean_up(t.ms(900), roll_back).await)
        }
    };
    [own, child.await]
}

async fn a_timeout_ends_the_calls_and_children_of_the_job(t: &Run) {
    let log = Log::default();
    let mut job = pin!(job(t, &log));
    let elapsed = timeout_at(t.at(50), &mut job).await.unwrap_err();
    assert_eq!(log.steps(), ["rolled back"]);
    assert_eq!(job.await, [Err(elapsed.clone()), Err(elapsed)]);
    t.assert_now(70);
}

async fn a_race_against_a_sleep_keeps_the_job(t: &Run) {
    let log = Log::default();
    let mut job = pin!(job(t, &log));
    let winner = select(&mut job, sleep_until(t.at(50))).await;
    assert!(matches!(winner, Either::Right(_)));
    assert_eq!(job.await, [Ok(()), Ok(())]);
    t.assert_now(200);
}

async fn a_timeout_around_detach_keeps_the_job(t: &Run) {
    let log = Log::default();
    let mut job = pin!(job(t, &log));
    t.assert_expired(timeout_at(t.at(50), detach(&mut job)).await, 50);
    assert_eq!(job.await, [Ok(()), Ok(())]);
    t.assert_now(200);
}
