//! One block, and the handle that moves its deadline.

use std::future::{pending, ready};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use conformance::{Run, count_polls, on_every_executor, yield_once};
use futures::{Stream, StreamExt, future::FusedFuture, stream};
use tickwheel::{Deadline, Elapsed, ElapsedKind, Instant, RescheduleError, TimeoutExt};
use tickwheel::{now, scope, scope_at, timeout, timeout_at};

on_every_executor![
    a_deadline_moved_later_lets_the_work_finish,
    a_lively_source_outlasts_its_idle_limit,
    a_source_slower_than_the_idle_limit_gives_nothing,
    silence_is_cut_one_limit_after_the_last_chunk,
    heartbeats_keep_a_block_alive_until_data_comes,
    a_deadline_can_be_removed_and_set_again,
    a_deadline_can_be_learnt_later,
    a_reschedule_after_the_end_says_how_the_block_ended,
    a_handle_taken_after_the_end_says_how_the_block_ended,
    a_past_deadline_lets_the_body_run_to_its_first_wait,
    a_ready_body_wins_over_a_deadline_that_passed_meanwhile,
    a_body_that_overruns_is_ended_at_its_next_wait,
    a_block_that_is_overdue_can_still_move_its_own_deadline,
    another_thread_moves_the_deadline_earlier,
    another_thread_moves_the_deadline_later,
    another_thread_removes_the_deadline,
    a_deadline_can_be_moved_before_the_first_poll,
    a_handle_taken_from_a_waiting_block_moves_its_deadline,
    the_body_is_dropped_before_the_block_returns,
    a_block_counts_as_expired_only_once_it_has_ended,
    moving_later_many_times_costs_one_extra_poll,
    remaining_counts_down_to_zero,
    the_extension_trait_reads_left_to_right,
];

async fn a_deadline_moved_later_lets_the_work_finish(t: &Run) {
    let block = scope(t.ms(300), async |deadline| {
        t.assert_instant(deadline.when().unwrap(), 300);
        t.work(200).await;
        let later = now() + t.ms(500);
        deadline.reschedule(later).unwrap();
        assert_eq!(deadline.when(), Some(later));
        t.assert_instant(later, 700);
        t.work(400).await;
    });
    assert_eq!(block.await, Ok(()));
    t.assert_now(600);
}

/// Counts chunks under an idle limit of 200 ms, moved by hand.
async fn download(t: &Run, source: impl Stream) -> (usize, Result<(), Elapsed>) {
    let (mut source, mut received) = (pin!(source), 0);
    let block = scope(t.ms(200), async |deadline| {
        while source.next().await.is_some() {
            deadline.reschedule_in(t.ms(200)).unwrap();
            received += 1;
        }
    });
    let outcome = block.await;
    (received, outcome)
}

async fn a_lively_source_outlasts_its_idle_limit(t: &Run) {
    assert_eq!(download(t, t.chunks(10, 50)).await, (10, Ok(())));
    t.assert_now(500);
}

async fn a_source_slower_than_the_idle_limit_gives_nothing(t: &Run) {
    let (received, outcome) = download(t, t.chunks(10, 300)).await;
    assert_eq!(received, 0);
    assert_eq!(t.assert_expired(outcome, 200).kind(), ElapsedKind::Deadline);
}

async fn silence_is_cut_one_limit_after_the_last_chunk(t: &Run) {
    let (received, outcome) = download(t, t.chunks(3, 50).chain(stream::pending())).await;
    assert_eq!(received, 3);
    t.assert_expired(outcome, 350);
}

async fn heartbeats_keep_a_block_alive_until_data_comes(t: &Run) {
    let mut frames = t.chunks(11, 100).map(|n| (n == 11).then_some("data"));
    let block = scope(t.ms(200), async |deadline| {
        loop {
            match frames.next().await.unwrap() {
                Some(data) => break data,
                None => deadline.reschedule_in(t.ms(200)).unwrap(),
            }
        }
    });
    assert_eq!(block.await, Ok("data"));
    t.assert_now(1_100);
}

async fn a_deadline_can_be_removed_and_set_again(t: &Run) {
    let block = scope(t.ms(100), async |deadline| {
        deadline.reschedule(None).unwrap();
        t.work(200).await;
        assert_eq!((deadline.when(), deadline.remaining()), (None, None));
        deadline.reschedule_in(t.ms(50)).unwrap();
        pending::<()>().await
    });
    t.assert_expired(block.await, 250);
}

async fn a_deadline_can_be_learnt_later(t: &Run) {
    let block = scope(None, async |deadline| {
        assert_eq!(deadline.when(), None);
        t.work(50).await;
        deadline.reschedule(t.at(200)).unwrap();
        pending::<()>().await
    });
    assert_eq!(t.assert_expired(block.await, 200).when(), t.at(200));
}

#[track_caller]
fn assert_ended(deadline: &Deadline, how: RescheduleError, last: Instant) {
    assert_eq!(deadline.reschedule(now()), Err(how));
    assert_eq!(deadline.reschedule(None), Err(how));
    assert_eq!(deadline.reschedule_in(Duration::MAX), Err(how));
    assert_eq!(deadline.suspend().err(), Some(how));
    assert_eq!(deadline.expired(), how == RescheduleError::Expired);
    assert_eq!(deadline.when(), Some(last));
}

async fn a_reschedule_after_the_end_says_how_the_block_ended(t: &Run) {
    let when = t.at(20);
    let mut expiring = timeout_at(when, pending::<()>());
    let mut completing = timeout_at(when, ready(()));
    let dropped = timeout_at(when, pending::<()>());
    let handles = [&expiring, &dropped].map(|block| block.deadline());
    let completed = completing.deadline();

    drop(dropped);
    assert_eq!((&mut completing).await, Ok(()));
    t.assert_expired((&mut expiring).await, 20);
    assert_ended(&handles[0], RescheduleError::Expired, when);
    assert_ended(&handles[1], RescheduleError::Finished, when);
    assert_ended(&completed, RescheduleError::Finished, when);

    drop(expiring);
    assert_ended(&handles[0], RescheduleError::Expired, when);
}

async fn a_handle_taken_after_the_end_says_how_the_block_ended(t: &Run) {
    let mut expired = timeout_at(t.at(0), pending::<()>());
    let mut completed = timeout_at(t.at(0), ready(()));
    assert!(!expired.is_terminated());
    assert!((&mut expired).await.is_err() && (&mut completed).await.is_ok());
    assert!(expired.is_terminated() && completed.is_terminated());
    assert_ended(&expired.deadline(), RescheduleError::Expired, t.at(0));
    assert_ended(&completed.deadline(), RescheduleError::Finished, t.at(0));
}

/// The shortest wait that an overdue body can't survive. On a running clock it may survive a yield, as
/// it may on tokio.
async fn first_wait(t: &Run) {
    if t.timer().is_virtual() {
        yield_once().await
    } else {
        pending().await
    }
}

async fn a_past_deadline_lets_the_body_run_to_its_first_wait(t: &Run) {
    let past = t.at(0) - t.ms(1_000);
    assert_eq!(timeout_at(past, ready(7)).await, Ok(7));

    let mut steps = 0;
    let block = timeout_at(past, async {
        steps += 1;
        first_wait(t).await;
        steps += 1;
    });
    assert_eq!(block.await.unwrap_err().when(), past);
    assert_eq!(steps, 1);
    assert!(timeout(Duration::ZERO, first_wait(t)).await.is_err());
    t.assert_now(0);
}

async fn a_ready_body_wins_over_a_deadline_that_passed_meanwhile(t: &Run) {
    let tie = timeout_at(t.at(100), t.until(100));
    let handle = tie.deadline();
    assert_eq!(tie.await, Ok(()));
    assert!(!handle.expired());
    assert_eq!(timeout(t.ms(10), async { t.burn(50) }).await, Ok(()));
}

async fn a_body_that_overruns_is_ended_at_its_next_wait(t: &Run) {
    let block = timeout(t.ms(50), async {
        t.burn(100);
        first_wait(t).await;
    });
    t.assert_instant(block.await.unwrap_err().when(), 50);
    // node's simulated time is exact, but counts as running, so the block waits for one turn.
    let waits_for_a_turn = t.is_virtual() && !t.timer().is_virtual();
    t.assert_now(100 + u64::from(waits_for_a_turn));
}

async fn a_block_that_is_overdue_can_still_move_its_own_deadline(t: &Run) {
    let block = scope(t.ms(10), async |deadline| {
        t.burn(50);
        assert_eq!(deadline.reschedule_in(t.ms(100)), Ok(()));
        pending::<()>().await
    });
    t.assert_expired(block.await, 150);
}

/// A block with 400 ms of work and a deadline at `from`, which another thread moves while it waits.
async fn moved_from_afar(t: &Run, from: u64, to: Option<u64>) -> Result<(), Elapsed> {
    let block = timeout_at(t.at(from), t.until(400));
    let deadline = block.deadline();
    let task = t.spawn(block);
    t.until(50).await;
    let when = to.map(|to| t.at(to));
    assert_eq!(t.on_another_thread(|| deadline.reschedule(when)), Ok(()));
    assert_eq!(deadline.when(), when);
    task.await
}

async fn another_thread_moves_the_deadline_earlier(t: &Run) {
    t.assert_expired(moved_from_afar(t, 60_000, Some(150)).await, 150);
}

async fn another_thread_moves_the_deadline_later(t: &Run) {
    t.assert_expired(moved_from_afar(t, 200, Some(300)).await, 300);
}

async fn another_thread_removes_the_deadline(t: &Run) {
    assert_eq!(moved_from_afar(t, 200, None).await, Ok(()));
    t.assert_now(400);
}

async fn a_deadline_can_be_moved_before_the_first_poll(t: &Run) {
    let block = timeout(t.ms(10), pending::<()>());
    t.work(50).await;
    assert_eq!(block.deadline().reschedule(t.at(100)), Ok(()));
    t.assert_expired(block.await, 100);
}

async fn a_handle_taken_from_a_waiting_block_moves_its_deadline(t: &Run) {
    let mut block = timeout(t.ms(600_000), pending::<()>());
    assert!(futures::poll!(&mut block).is_pending());
    block.deadline().reschedule(t.at(50)).unwrap();
    t.assert_expired(block.await, 50);
}

struct Guard(Arc<AtomicBool>, Deadline);

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.store(self.1.expired(), SeqCst);
    }
}

async fn the_body_is_dropped_before_the_block_returns(t: &Run) {
    let guarded = |when, dropped_on_expiry: &Arc<AtomicBool>| {
        let flag = dropped_on_expiry.clone();
        scope_at(t.at(when), async move |deadline| {
            let _guard = Guard(flag, deadline);
            pending::<()>().await
        })
    };
    let [by_value, by_reference] = [(); 2].map(|()| Arc::default());
    t.assert_expired(guarded(50, &by_value).await, 50);
    assert!(by_value.load(SeqCst));

    let mut block = pin!(guarded(100, &by_reference));
    t.assert_expired((&mut block).await, 100);
    assert!(by_reference.load(SeqCst));
}

async fn a_block_counts_as_expired_only_once_it_has_ended(t: &Run) {
    let block = timeout(t.ms(10), pending::<()>());
    let deadline = block.deadline();
    t.work(50).await;
    assert!(!deadline.expired());
    assert!(block.await.is_err());
    assert!(deadline.expired());
}

async fn moving_later_many_times_costs_one_extra_poll(t: &Run) {
    let block = timeout_at(t.at(200), pending::<()>());
    let deadline = block.deadline();
    let task = t.spawn(count_polls(block));
    t.until(50).await;
    (201..=300).for_each(|ms| deadline.reschedule(t.at(ms)).unwrap());
    let (outcome, polls) = task.await;
    t.assert_expired(outcome, 300);
    // On a running clock the expiry itself may take a second look, and four yields.
    assert!(polls <= if t.is_virtual() { 3 } else { 8 }, "{polls} polls");
}

async fn remaining_counts_down_to_zero(t: &Run) {
    let block = scope_at(t.at(200), async |deadline| {
        t.work(50).await;
        t.assert_instant(t.at(200) - deadline.remaining().unwrap(), 50);
        t.burn(160);
        deadline.remaining()
    });
    assert_eq!(block.await, Ok(Some(Duration::ZERO)));
}

async fn the_extension_trait_reads_left_to_right(t: &Run) {
    struct Request;
    impl IntoFuture for Request {
        type Output = u8;
        type IntoFuture = std::future::Ready<u8>;

        fn into_future(self) -> Self::IntoFuture {
            ready(7)
        }
    }
    assert_eq!(Request.timeout(t.ms(50)).await, Ok(7));
    t.assert_expired(pending::<()>().timeout(t.ms(50)).await, 50);
    t.assert_expired(pending::<()>().timeout_at(t.at(100)).await, 100);
    let std_instant = std::time::Instant::from(t.at(150));
    t.assert_expired(pending::<()>().timeout_at(std_instant).await, 150);
    assert_eq!(t.work(10).timeout(None).timeout_at(None).await, Ok(Ok(())));
}
