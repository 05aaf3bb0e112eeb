//! More timers than slots.

use core::future::{pending, poll_fn};
use core::pin::pin;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::task::Poll;
use core::time::Duration;

use embassy_executor::{SendSpawner, Spawner};
use embassy_futures::join::{join, join_array};
use embassy_futures::select::{Either, select};
use embassy_futures::yield_now;

use crate::{SLOTS, TIMER, assert_took, ms, sleep_on_time};

/// Holds `COUNT` slots, which no sleep can use, until it is dropped.
fn scopes<const COUNT: usize>() -> impl Sized {
    [(); COUNT].map(|()| TIMER.scope(None, |_| async {}).unwrap())
}

/// Returns the output of `future`, and how often it was polled.
async fn count_polls<F: Future>(future: F) -> (F::Output, u32) {
    let (mut future, mut polls) = (pin!(future), 0);
    let counted = poll_fn(|cx| {
        polls += 1;
        future.as_mut().poll(cx)
    });
    (counted.await, polls)
}

/// Waits for `COUNT` long sleeps, which take as many slots if they can.
async fn hoard<const COUNT: usize>() {
    join_array([(); COUNT].map(|()| TIMER.sleep(ms(60_000)))).await;
}

static URGENT_POLLS: AtomicU32 = AtomicU32::new(0);
static FEEDS: AtomicU32 = AtomicU32::new(0);

#[embassy_executor::task]
async fn urgent_loop() {
    let rounds = async {
        let mut interval = TIMER.interval(ms(5));
        for _ in 0..40 {
            TIMER.timeout(ms(20), interval.tick()).await.unwrap();
        }
    };
    URGENT_POLLS.store(count_polls(rounds).await.1, Relaxed);
}

#[embassy_executor::task]
async fn watchdog() {
    for feeds in 1..=20 {
        sleep_on_time(10).await;
        FEEDS.store(feeds, Relaxed);
    }
}

pub async fn an_urgent_loop_leaves_time_for_a_watchdog(spawner: Spawner, urgent: SendSpawner) {
    let _all_but_three = scopes::<{ SLOTS - 3 }>();
    select(hoard::<4>(), async {
        spawner.spawn(watchdog().unwrap());
        urgent.spawn(urgent_loop().unwrap());
        sleep_on_time(260).await;
    })
    .await;
    assert_eq!((FEEDS.load(Relaxed), TIMER.overflows()), (20, 0));
    let polls = URGENT_POLLS.load(Relaxed);
    assert!((40..=80).contains(&polls), "{polls} polls");
}

static HAS_REPLY: AtomicBool = AtomicBool::new(false);
static REPLY_WAS_SEEN: AtomicBool = AtomicBool::new(false);

#[embassy_executor::task]
async fn urgent_request() {
    let reply = poll_fn(|_| match HAS_REPLY.load(Relaxed) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    });
    // Nothing wakes this for the reply, so the block sees it only at its deadline.
    let outcome = TIMER.timeout(ms(80), reply).await;
    REPLY_WAS_SEEN.store(outcome.is_ok(), Relaxed);
}

pub async fn an_urgent_timeout_lets_a_lower_task_reply(urgent: SendSpawner) {
    let _all_but_two = scopes::<{ SLOTS - 2 }>();
    select(hoard::<2>(), async {
        urgent.spawn(urgent_request().unwrap());
        sleep_on_time(50).await;
        HAS_REPLY.store(true, Relaxed);
        sleep_on_time(50).await;
    })
    .await;
    assert!(REPLY_WAS_SEEN.load(Relaxed) && TIMER.overflows() == 0);
}

pub async fn a_sleep_takes_the_slot_of_an_interval_that_is_not_awaited() {
    let _all_but_one = scopes::<{ SLOTS - 1 }>();
    let mut interval = TIMER.interval_at(TIMER.now() + TIMER.ticks(ms(10)), ms(10));
    select(interval.tick(), async {}).await;
    let ((), polls) = count_polls(sleep_on_time(50)).await;
    assert!(polls <= 3 && TIMER.overflows() == 0, "{polls} polls");
}

pub async fn a_task_that_is_short_of_slots_shares_its_own() {
    let _all_but_one = scopes::<{ SLOTS - 1 }>();
    let start = TIMER.now();
    let client = TIMER.timeout(ms(100), async {
        for _ in 0..5 {
            sleep_on_time(10).await;
        }
        // The timeout takes the slot while this yields, so the shorter sleep has to share it.
        yield_now().await;
        sleep_on_time(10).await;
        pending::<()>().await;
    });
    let (outcome, polls) = count_polls(client).await;
    assert!(outcome.is_err());
    assert_took(start, 100);
    assert!(polls <= 10 && TIMER.overflows() == 0, "{polls} polls");
}

pub async fn sleeps_with_no_deadline_take_no_slot() {
    let endless = join_array([(); 2 * SLOTS].map(|()| TIMER.sleep(Duration::MAX)));
    let count_slots = async { assert_eq!(TIMER.available(), SLOTS - 1) };
    let first = select(endless, join(sleep_on_time(5), count_slots)).await;
    assert!(matches!(first, Either::Second(_)));
}

pub async fn scopes_leave_one_slot_for_sleeps() {
    let _all_but_one = scopes::<{ SLOTS - 1 }>();
    assert!(TIMER.scope(ms(5), |_| async {}).is_err());
    assert_eq!(TIMER.overflows(), 1);
    assert_eq!(count_polls(sleep_on_time(5)).await.1, 2);
}

const SLEEPERS: usize = SLOTS + 4;
static AWAKE: [AtomicBool; SLEEPERS] = [const { AtomicBool::new(false) }; SLEEPERS];

#[embassy_executor::task(pool_size = SLEEPERS)]
async fn sleeper(index: usize) {
    sleep_on_time(20 + index as u64 * 7 % 12 * 5).await;
    AWAKE[index].store(true, Relaxed);
}

pub async fn more_tasks_than_slots_lose_nothing(spawner: Spawner) {
    let overflows = TIMER.overflows();
    (0..SLEEPERS).for_each(|index| spawner.spawn(sleeper(index).unwrap()));
    while TIMER.available() > 0 {
        yield_now().await;
    }

    let start = TIMER.now();
    assert!(TIMER.timeout(ms(5), pending::<()>()).await.is_err());
    assert_took(start, 5);

    sleep_on_time(100).await;
    assert!(AWAKE.iter().all(|awake| awake.load(Relaxed)));
    assert!(TIMER.overflows() > overflows + 4);
}
