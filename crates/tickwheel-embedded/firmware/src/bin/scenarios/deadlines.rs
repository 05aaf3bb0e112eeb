//! What a block does, as on a host.

use core::future::pending;

use embassy_executor::Spawner;
use tickwheel_embedded::{Deadline, Elapsed, RescheduleError};

use crate::{TIMER, assert_took, ms};

pub async fn a_moved_deadline_lets_longer_work_finish() {
    let start = TIMER.now();
    let first = start + TIMER.ticks(ms(300));
    let block = TIMER.scope_at(first, async |deadline| {
        TIMER.sleep(ms(200)).await;
        assert_eq!(deadline.when(), Some(first));
        let second = TIMER.now() + TIMER.ticks(ms(500));
        deadline.reschedule(second).unwrap();
        TIMER.sleep(ms(400)).await;
        assert_eq!(deadline.when(), Some(second));
    });
    assert_eq!(block.unwrap().await, Ok(()));
    assert_took(start, 600);
}

/// Waits for ten chunks under an idle limit of 200 ms. Returns how many came, too.
async fn receive(gap_millis: u64, sent: u32) -> (Result<(), Elapsed>, u32) {
    let mut received = 0;
    let block = TIMER.scope(ms(200), async |deadline| {
        while received < 10 {
            if received == sent {
                pending::<()>().await;
            }
            TIMER.sleep(ms(gap_millis)).await;
            deadline.reschedule_in(ms(200)).unwrap();
            received += 1;
        }
    });
    (block.unwrap().await, received)
}

pub async fn a_steady_stream_outlasts_its_idle_limit() {
    let start = TIMER.now();
    assert_eq!(receive(50, 10).await, (Ok(()), 10));
    assert_took(start, 500);
}

pub async fn a_slow_stream_expires_before_its_first_chunk() {
    let start = TIMER.now();
    assert!(matches!(receive(300, 10).await, (Err(_), 0)));
    assert_took(start, 200);
}

pub async fn a_stream_that_falls_silent_expires() {
    let start = TIMER.now();
    assert!(matches!(receive(50, 3).await, (Err(_), 3)));
    assert_took(start, 350);
}

pub async fn a_deadline_can_be_removed_and_set_again() {
    let start = TIMER.now();
    let block = TIMER.scope(ms(100), async |deadline| {
        deadline.reschedule(None).unwrap();
        TIMER.sleep(ms(200)).await;
        assert_eq!(deadline.when(), None);
        deadline.reschedule_in(ms(50)).unwrap();
        pending::<()>().await;
    });
    assert!(block.unwrap().await.is_err());
    assert_took(start, 250);
}

/// A block around `body`, and its handle.
pub fn watched<F: Future>(
    millis: u64,
    body: F,
) -> (impl Future<Output = Result<F::Output, Elapsed>>, Deadline) {
    let mut handle = None;
    let block = TIMER.scope(ms(millis), |deadline| {
        handle = Some(deadline);
        body
    });
    (block.unwrap(), handle.unwrap())
}

pub async fn an_outer_expiry_is_not_the_inner_blocks() {
    let start = TIMER.now();
    let (inner_block, inner) = watched(1_000, pending::<()>());
    let (outer_block, outer) = watched(100, inner_block);
    assert!(outer_block.await.is_err());
    assert_took(start, 100);
    assert!(outer.expired() && !inner.expired());
    TIMER.sleep(ms(1_000)).await;
    assert!(outer.expired() && !inner.expired());
}

pub async fn an_inner_expiry_lets_the_outer_block_go_on() {
    let start = TIMER.now();
    let (inner_block, inner) = watched(100, pending::<()>());
    let (outer_block, outer) = watched(1_000, async {
        assert!(inner_block.await.is_err());
        assert_took(start, 100);
        TIMER.sleep(ms(50)).await;
    });
    assert_eq!(outer_block.await, Ok(()));
    assert_took(start, 150);
    assert!(inner.expired() && !outer.expired());
}

pub async fn a_handle_tells_how_its_block_ended() {
    let (block, expired) = watched(10, pending::<()>());
    assert_eq!(
        block.await.map_err(|elapsed| Some(elapsed.when())),
        Err(expired.when())
    );
    let (block, completed) = watched(10, TIMER.sleep(ms(1)));
    assert_eq!(block.await, Ok(()));
    let (block, dropped) = watched(10, pending::<()>());
    drop(block);

    TIMER.sleep(ms(20)).await;
    assert_eq!(expired.reschedule(None), Err(RescheduleError::Expired));
    assert_eq!(completed.reschedule(None), Err(RescheduleError::Finished));
    assert_eq!(dropped.reschedule(None), Err(RescheduleError::Finished));
}

#[embassy_executor::task]
async fn cut_short(deadline: Deadline) {
    TIMER.sleep(ms(10)).await;
    deadline.reschedule_in(ms(20)).unwrap();
}

pub async fn another_task_can_move_a_deadline_earlier(spawner: Spawner) {
    let start = TIMER.now();
    let (block, deadline) = watched(1_000, pending::<()>());
    spawner.spawn(cut_short(deadline).unwrap());
    assert!(block.await.is_err());
    assert_took(start, 30);
}
