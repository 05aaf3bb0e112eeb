//! The guide's traps, each beside its remedy.

use std::future::pending;
use std::time::Duration;

use conformance::{Task, in_own_process};
use futures::future::join;
use futures::lock::Mutex;
use futures::{FutureExt, StreamExt};
use tickwheel::driver::{self, Driver, SystemClock};
use tickwheel::{
    DelayQueue, ManualClock, detach, idle, interruptible, now, shield, sleep, timeout,
};

use crate::{HOUR, ms, paused_tokio};

const SECOND: Duration = Duration::from_secs(1);

/// How long a block of one second takes to end around `body`.
async fn time_to_expire(body: impl Future) -> Duration {
    let start = now();
    assert!(timeout(SECOND, body).await.is_err());
    now() - start
}

async fn unrelated_commit() {
    shield(sleep(60 * SECOND)).await;
}

#[test]
fn the_tasks_of_a_local_set_inside_a_block_are_enclosed_unless_it_is_detached() {
    let local_set = async || {
        let tasks = tokio::task::LocalSet::new();
        tasks.spawn_local(unrelated_commit());
        tasks.run_until(pending::<()>()).await
    };
    tickwheel_tokio::install();
    paused_tokio().block_on(async {
        assert_eq!(time_to_expire(local_set()).await, 60 * SECOND);
        assert_eq!(time_to_expire(detach(local_set())).await, SECOND);
    });
}

#[test]
fn the_tasks_of_an_executor_inside_a_block_are_enclosed_unless_it_is_detached() {
    let executor = async || {
        let tasks = smol::Executor::new();
        tasks.spawn(unrelated_commit()).detach();
        tasks.run(pending::<()>()).await
    };
    ManualClock::new().block_on(async {
        assert_eq!(time_to_expire(executor()).await, 60 * SECOND);
        assert_eq!(time_to_expire(detach(executor())).await, SECOND);
    });
}

#[test]
fn a_branch_that_has_cleaned_up_keeps_a_lock_unless_it_is_moved_into_the_clean_up() {
    let ends_after = |moves_it: bool| {
        let lock = Mutex::new(());
        let hear = || interruptible(pending::<()>()).map(Result::unwrap_err);
        let holds = async {
            let mut guard = Some(lock.lock().await);
            let moved = guard.take_if(|_| moves_it);
            hear().await.clean_up(HOUR, async { drop(moved) }).await
        };
        let waits = async { hear().await.clean_up(5 * SECOND, lock.lock()).await };
        ManualClock::new().block_on(time_to_expire(join(holds, waits)))
    };
    assert_eq!(ends_after(false), 6 * SECOND);
    assert_eq!(ends_after(true), SECOND);
}

#[test]
fn limits_and_queues_keep_the_timer_of_their_call() {
    let (before, clock) = (ManualClock::new().timer(), ManualClock::new());
    let (limits, mut queue) = before.enter(|| (idle(ms(1)), DelayQueue::new()));
    clock.block_on(async {
        queue.insert(ms(1), ());
        let both = futures::future::select(limits.scope(|_| pending::<()>()), queue.next());
        assert!(timeout(HOUR, both).await.is_err());
    });
}

#[test]
fn a_plain_timeout_or_sleep_on_the_system_clock_picks_its_driver_when_it_first_waits() {
    in_own_process(|| {
        let (mut plain, mut nap) = (timeout(HOUR, pending::<()>()), sleep(HOUR));
        let later = Driver::new(SystemClock, Task::default().waker());
        driver::install(later.timer());
        Task::default().wait_on(&mut nap);
        assert_eq!(later.timer().stats().waiting, 1);
        Task::default().wait_on(&mut plain);
        assert_eq!(later.timer().stats().waiting, 2);
    });
}
