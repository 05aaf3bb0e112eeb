//! How long a shield can hold a block, and when one starts in a block that is due.

use conformance::{Run, on_every_executor};
use futures::channel::oneshot;
use futures::future::{join, join_all};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt, poll};
use tickwheel::{ElapsedKind, interruptible, scope, shield, timeout, timeout_at};

use super::Ledger;
use crate::cancelling::{assert_gave_up, assert_held, forever};

on_every_executor![
    a_stuck_consumer_of_shields_does_not_switch_off_a_deadline,
    a_shield_that_nothing_polls_holds_until_just_past_the_limit_inside_it,
    a_shield_that_nothing_polls_follows_a_move_of_the_limit_inside_it,
    a_slow_consumer_does_not_cost_a_commit,
    a_shield_that_is_polled_holds_past_a_limit_inside_it,
    a_shield_starts_though_its_block_is_due,
    a_shield_starts_though_its_block_is_cancelled,
    a_shield_starts_after_another_has_held_the_block_past_its_deadline,
    messages_that_arrive_around_the_deadline_are_all_stored,
    each_of_many_siblings_stores_what_it_took_at_the_deadline,
    a_call_does_not_drop_a_shield_that_starts_as_it_hears,
];

/// Two commits under shields with a deadline at `limit`. The first takes 20 ms.
fn commits(t: &Run, second: u64, limit: u64) -> stream::BoxStream<'static, bool> {
    let commits = [20, second].map(|ms| shield(timeout_at(t.at(limit), t.until(ms))));
    let outcomes = stream::iter(commits).buffer_unordered(2);
    outcomes.map(|outcome| outcome.is_ok()).boxed()
}

async fn a_stuck_consumer_of_shields_does_not_switch_off_a_deadline(t: &Run) {
    let consumer = commits(t, 200, 250).for_each(|_| t.until(2_000));
    assert_gave_up(t, timeout_at(t.at(500), consumer).await, 500, 500);
}

async fn a_shield_that_nothing_polls_holds_until_just_past_the_limit_inside_it(t: &Run) {
    let consumer = commits(t, 300, 400).for_each(|_| t.until(2_000));
    assert_gave_up(t, timeout_at(t.at(150), consumer).await, 150, 400);
}

async fn a_shield_that_nothing_polls_follows_a_move_of_the_limit_inside_it(t: &Run) {
    let block = timeout_at(t.at(150), async {
        let commit = timeout_at(t.at(300), forever());
        let (limit, mut commit) = (commit.deadline(), shield(commit));
        assert!(poll!(&mut commit).is_pending());
        limit.reschedule(t.at(500)).unwrap();
        t.until(2_000).await;
    });
    assert_gave_up(t, block.await, 150, 500);
}

async fn a_slow_consumer_does_not_cost_a_commit(t: &Run) {
    let slowly = |is_ok| t.until(400).map(move |()| is_ok);
    let consumer = commits(t, 200, 900).then(slowly).collect::<Vec<_>>();
    assert_eq!(timeout_at(t.at(150), consumer).await, Ok(vec![true; 2]));
}

async fn a_shield_that_is_polled_holds_past_a_limit_inside_it(t: &Run) {
    let retry = || {
        shield(async {
            assert!(timeout_at(t.at(300), forever()).await.is_err());
            t.until(500).await;
        })
    };
    let direct = timeout_at(t.at(150), retry());
    let in_a_set = timeout_at(t.at(150), FuturesUnordered::from_iter([retry()]).count());
    assert_eq!(join(direct, in_a_set).await, (Ok(()), Ok(1)));
}

async fn a_shield_starts_though_its_block_is_due(t: &Run) {
    assert_eq!(timeout_at(t.at(0), shield(t.until(200))).await, Ok(()));
}

async fn a_shield_starts_though_its_block_is_cancelled(t: &Run) {
    let block = scope(None, async |deadline| {
        deadline.cancel();
        shield(t.until(200)).await;
        forever().await
    });
    assert_eq!(block.await.unwrap_err().kind(), ElapsedKind::Cancelled);
    t.assert_now(200);
}

async fn a_shield_starts_after_another_has_held_the_block_past_its_deadline(t: &Run) {
    let commits = || async {
        shield(t.until(100)).await;
        shield(t.until(200)).await;
        forever().await
    };
    let [began_late, began_in_time] = [0, 50].map(|ms| timeout_at(t.at(ms), commits()));
    let outcomes = join(began_late, began_in_time).await;
    assert_held(t, outcomes.0, 0, 200);
    assert_held(t, outcomes.1, 50, 200);
}

async fn messages_that_arrive_around_the_deadline_are_all_stored(t: &Run) {
    let ledger = &Ledger::default();
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..1_000).map(|_| oneshot::channel()).unzip();
    let producer = async {
        for (n, sender) in (0..).zip(senders) {
            if n % 100 == 0 {
                t.until(n / 100).await;
            }
            sender.send(()).unwrap();
        }
    };
    let consumer = |mut receiver: oneshot::Receiver<()>| async move {
        let mut is_taken = false;
        while !is_taken {
            let step = async {
                (&mut receiver).await.unwrap();
                is_taken = true;
                ledger.store(t.work(2)).await;
            };
            _ = timeout(t.ms(5), step).await;
        }
    };
    join(producer, join_all(receivers.into_iter().map(consumer))).await;
    assert_eq!(ledger.taken_and_stored(), (1_000, 1_000));
}

/// `join_all` polls a few futures directly, and many through a `FuturesUnordered`.
async fn each_of_many_siblings_stores_what_it_took_at_the_deadline(t: &Run) {
    for count in [10, 100] {
        let ledger = &Ledger::default();
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..count).map(|_| oneshot::channel()).unzip();
        let sibling = |receiver: oneshot::Receiver<()>| async move {
            receiver.await.unwrap();
            ledger.store(t.work(50)).await;
            forever().await
        };
        let siblings = join_all(receivers.into_iter().map(sibling));
        let mut block = Box::pin(timeout(t.ms(150), siblings));
        assert!(poll!(&mut block).is_pending());
        t.work(200).await;
        senders.into_iter().for_each(|it| it.send(()).unwrap());
        assert!(block.await.is_err());
        assert_eq!(ledger.taken_and_stored(), (count, count));
    }
}

/// The work is polled once more before it would be dropped, and takes a message in that poll.
async fn a_call_does_not_drop_a_shield_that_starts_as_it_hears(t: &Run) {
    let (ledger, (send, receive)) = (Ledger::default(), oneshot::channel());
    let work = async {
        receive.await.unwrap();
        ledger.store(t.until(200)).await;
    };
    let mut block = Box::pin(timeout(None, interruptible(work)));
    assert!(poll!(&mut block).is_pending());
    block.deadline().cancel();
    send.send(()).unwrap();
    assert!(block.await.unwrap().is_ok());
    assert_eq!(ledger.taken_and_stored(), (1, 1));
}
