//! Clean-up in the code that a service would have: a retry, a fan-out, a driver and a shutdown.

use conformance::{Run, on_every_executor};
use futures::FutureExt;
use futures::future::{BoxFuture, join, join_all, try_join3};
use tickwheel::{Elapsed, ElapsedKind, budget, checkpoint, current_deadline, interruptible};
use tickwheel::{scope, shield, timeout, timeout_at};

use super::{Log, assert_held, forever, hear, transaction};

on_every_executor![
    a_retry_loop_rolls_back_once_and_tries_no_more,
    a_retry_loop_with_a_limit_for_each_try_goes_on_until_the_outer_deadline,
    overlapping_retry_loops_do_not_defeat_an_outer_deadline,
    the_branches_of_a_try_join_all_roll_back_side_by_side,
    a_sibling_runs_on_only_while_the_clean_up_does,
    a_rollback_through_the_same_driver_ends_at_the_limit,
    children_clean_up_side_by_side_while_their_root_joins_them,
    a_lock_that_is_moved_into_a_clean_up_is_free_for_a_sibling,
    no_branch_skips_its_rollback_because_of_a_timeout_in_its_work,
    a_call_around_a_loop_that_never_waits_hears_at_its_checkpoint,
    workers_in_calls_each_finish_their_store_and_then_say_goodbye,
];

async fn a_retry_loop_rolls_back_once_and_tries_no_more(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(100), async {
        while transaction(t, 300, &log).await.is_err() {}
    });
    assert_held(t, block.await, 100, 400);
    assert_eq!(log.steps(), ["rolled back"]);
}

async fn a_retry_loop_with_a_limit_for_each_try_goes_on_until_the_outer_deadline(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(400), async {
        for limit in [50, 100, 5_000, 5_000] {
            let attempt = timeout_at(t.at(limit), transaction(t, 50, &log));
            assert!(attempt.await.is_err());
            log.note("failed");
        }
    });
    assert_held(t, block.await, 400, 450);
    let expected = ["rolled back", "failed"].repeat(3);
    assert_eq!(log.steps(), expected[..5]);
}

/// From 150 on, one loop or the other is always cleaning up.
async fn overlapping_retry_loops_do_not_defeat_an_outer_deadline(t: &Run) {
    let log = &Log::default();
    let attempts = |start| async move {
        t.until(start).await;
        for _ in 0..20 {
            _ = timeout(t.ms(10), transaction(t, 100, log)).await;
        }
    };
    let outer = timeout_at(t.at(250), join(attempts(0), attempts(50)));
    assert_eq!(outer.await.unwrap_err().when(), t.at(250));
    // Each loop may finish the try that it is in, and roll back one more that fails at once.
    let allowed = if t.is_virtual() { 450 } else { 850 };
    assert!(t.timer().now() <= t.at(allowed));
}

async fn the_branches_of_a_try_join_all_roll_back_side_by_side(t: &Run) {
    let log = Log::default();
    let [a, b, c] = [100, 300, 200].map(|ms| transaction(t, ms, &log));
    assert_held(t, timeout_at(t.at(50), try_join3(a, b, c)).await, 50, 350);
    assert_eq!(log.steps(), ["rolled back"; 3]);
}

async fn a_sibling_runs_on_only_while_the_clean_up_does(t: &Run) {
    let cleans_up = async { hear().await.clean_up(t.ms(30_000), t.work(10)).await };
    let writes = async {
        for n in 1..20 {
            t.until(100 * n).await;
        }
    };
    let block = timeout_at(t.at(150), join(cleans_up, writes));
    assert_held(t, block.await, 150, 160);
}

/// A driver whose server has hung. It sends a rollback the same way as the query.
fn execute<'a>(t: &'a Run, statement: &'static str, log: &'a Log) -> BoxFuture<'a, Elapsed> {
    Box::pin(async move {
        log.note(statement);
        let ending = hear().await;
        let roll_back = execute(t, "rollback", log);
        ending.clean_up(t.ms(150), roll_back).await
    })
}

async fn a_rollback_through_the_same_driver_ends_at_the_limit(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(50), execute(t, "query", &log));
    assert_held(t, block.await, 50, 200);
    assert_eq!(log.steps(), ["query", "rollback"]);
}

async fn children_clean_up_side_by_side_while_their_root_joins_them(t: &Run) {
    let log = Log::default();
    let child = |_| {
        let (run, log) = (t.clone(), log.clone());
        t.spawn(budget().run(async move { transaction(&run, 200, &log).await }))
    };
    let root = scope(None, |_| async {
        let mut children = join_all((0..100).map(child));
        let ending = interruptible(&mut children).await.unwrap_err();
        let joined = children.map(|outcomes| {
            assert!(outcomes.iter().all(Result::is_err));
            log.note("joined");
        });
        ending.clean_up(t.ms(2_000), joined).await
    });
    let deadline = root.deadline();
    let (outcome, ()) = join(root, t.until(50).map(|()| deadline.cancel())).await;
    assert_eq!(outcome.unwrap_err().kind(), ElapsedKind::Cancelled);
    assert_eq!(
        log.steps(),
        [vec!["rolled back"; 100], vec!["joined"]].concat()
    );
    t.assert_now(250);
}

async fn a_lock_that_is_moved_into_a_clean_up_is_free_for_a_sibling(t: &Run) {
    let (lock, log) = (futures::lock::Mutex::new(()), Log::default());
    let owner = async {
        let guard = lock.lock().await;
        let roll_back = log.after(t, 50, "owner").map(|()| drop(guard));
        hear().await.clean_up(t.ms(2_000), roll_back).await
    };
    let sibling = async {
        let roll_back = async {
            let _guard = lock.lock().await;
            log.after(t, 50, "sibling").await
        };
        hear().await.clean_up(t.ms(2_000), roll_back).await;
        forever().await
    };
    assert_held(t, timeout_at(t.at(50), join(owner, sibling)).await, 50, 150);
    assert_eq!(log.steps(), ["owner", "sibling"]);
}

/// A helper's own limit is the caller's deadline, so it is due while a sibling's clean-up holds the block.
async fn no_branch_skips_its_rollback_because_of_a_timeout_in_its_work(t: &Run) {
    let log = &Log::default();
    let branch = || async move {
        match interruptible(timeout_at(current_deadline(), forever())).await {
            Ok(_) => log.note("went on"),
            Err(ending) => {
                _ = ending
                    .clean_up(t.ms(900), log.after(t, 50, "rolled back"))
                    .await
            }
        }
    };
    let block = timeout_at(t.at(50), join(branch(), branch()));
    assert_held(t, block.await, 50, 100);
    assert_eq!(log.steps(), ["rolled back"; 2]);
}

async fn a_call_around_a_loop_that_never_waits_hears_at_its_checkpoint(t: &Run) {
    let log = Log::default();
    let work = async {
        for _ in 0..200 {
            t.burn(10);
            checkpoint().await;
        }
    };
    let block = timeout_at(t.at(50), async {
        let ending = interruptible(work).await.unwrap_err();
        let goodbye = log.after(t, 20, "goodbye");
        ending.clean_up(t.ms(900), goodbye).await
    });
    assert_held(t, block.await, 50, 70);
    assert_eq!(log.steps(), ["goodbye"]);
}

async fn workers_in_calls_each_finish_their_store_and_then_say_goodbye(t: &Run) {
    let logs = [Log::default(), Log::default()];
    let worker = |n: usize, store: u64| {
        let log = &logs[n];
        let work = async move {
            for _ in 0..10 {
                checkpoint().await;
                shield(log.after(t, store, "stored")).await;
            }
        };
        async move {
            let ending = interruptible(work).await.unwrap_err();
            let goodbye = log.after(t, 20, "goodbye");
            ending.clean_up(t.ms(900), goodbye).await
        }
    };
    let block = timeout_at(t.at(120), join(worker(0, 250), worker(1, 400)));
    assert_held(t, block.await, 120, 420);
    assert_eq!(logs.map(|log| log.steps()), [["stored", "goodbye"]; 2]);
}
