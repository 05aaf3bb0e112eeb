//! Sleeps, and the timer that they are on.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use conformance::{Run, Task, count_polls, on_every_executor};
use futures::future::{FusedFuture, join_all};
use futures::{FutureExt, StreamExt, poll};
use tickwheel::{Instant, ManualClock, Sleep, now, sleep, sleep_until, timeout};

on_every_executor![
    a_sleep_takes_its_duration_and_no_more,
    a_limit_starts_at_the_call,
    a_deadline_equal_to_now_is_due_at_once,
    many_sleeps_each_fire_at_their_own_time,
    a_sleep_stays_ready_until_it_is_rescheduled,
    a_waiting_sleep_moved_into_the_past_wakes_its_task,
    a_waiting_sleep_moved_earlier_needs_no_poll,
    a_waiting_sleep_without_a_deadline_can_be_given_one,
    a_waiting_sleep_moved_later_costs_one_extra_poll,
    a_sleep_wakes_the_task_that_polled_it_last,
    a_ready_sleep_that_is_moved_wakes_its_task_with_no_poll,
    an_interval_or_a_queue_that_was_ready_arms_nothing,
    a_dropped_sleep_wakes_no_one_unless_it_was_its_thread_s_last,
    a_timer_is_the_same_from_another_thread,
    the_innermost_timer_is_the_current_one,
    a_free_function_takes_the_timer_when_it_is_called,
    the_methods_of_a_timer_ignore_the_current_one,
];

async fn a_sleep_takes_its_duration_and_no_more(t: &Run) {
    let ((), polls) = count_polls(sleep(t.ms(300))).await;
    t.assert_has_come(t.at(300));
    t.assert_now(300);
    assert!(polls <= 2, "{polls} polls");
}

async fn a_limit_starts_at_the_call(t: &Run) {
    let (nap, block) = (sleep(t.ms(600)), timeout(t.ms(600), pending::<()>()));
    t.work(500).await;
    t.assert_instant(nap.when().unwrap(), 600);
    t.assert_expired(block.await, 600);
    assert_eq!(nap.now_or_never(), Some(()));
}

async fn a_deadline_equal_to_now_is_due_at_once(t: &Run) {
    assert_eq!(sleep_until(now()).now_or_never(), Some(()));
    assert_eq!(sleep(Duration::ZERO).now_or_never(), Some(()));
    let block = tickwheel::timeout_at(now(), pending::<()>());
    t.assert_expired(block.now_or_never().unwrap(), 0);
}

async fn many_sleeps_each_fire_at_their_own_time(t: &Run) {
    let sleeper = |ms| {
        let t = t.clone();
        async move { t.until(ms).map(|()| t.assert_now(ms)).await }
    };
    let scattered = (0..200).map(|n| n * 77 % 200);
    join_all(scattered.map(|ms| t.spawn(sleeper(ms)))).await;
}

async fn a_sleep_stays_ready_until_it_is_rescheduled(t: &Run) {
    let mut nap = sleep_until(t.at(20));
    assert!(!nap.is_terminated());
    (&mut nap).await;
    assert!(nap.is_terminated() && poll!(&mut nap).is_ready());
    assert_eq!(nap.when(), Some(t.at(20)));

    nap.reschedule_in(t.ms(150));
    assert!(!nap.is_terminated() && poll!(&mut nap).is_pending());
    (&mut nap).await;
    t.assert_has_come(t.at(170));
    t.assert_now(170);

    nap.reschedule(None);
    assert_eq!((nap.when(), poll!(&mut nap)), (None, Poll::Pending));
}

/// The polls that a task needs for a sleep that someone else reschedules at 50 ms.
async fn polls_if_moved(t: &Run, from: Option<Instant>, to: Instant) -> usize {
    let shared: Arc<Mutex<Sleep>> = Mutex::new(sleep_until(from)).into();
    let nap = shared.clone();
    let waiting = poll_fn(move |cx| nap.lock().unwrap().poll_unpin(cx));
    let task = t.spawn(count_polls(waiting));
    t.until(50).await;
    shared.lock().unwrap().reschedule(to);
    task.await.1
}

async fn a_waiting_sleep_moved_into_the_past_wakes_its_task(t: &Run) {
    let past = t.at(0) - t.ms(1_000);
    assert_eq!(polls_if_moved(t, Some(t.at(3_600_000)), past).await, 2);
    t.assert_now(50);
}

async fn a_waiting_sleep_moved_earlier_needs_no_poll(t: &Run) {
    assert_eq!(polls_if_moved(t, Some(t.at(3_600_000)), t.at(200)).await, 2);
    t.assert_now(200);
}

async fn a_waiting_sleep_without_a_deadline_can_be_given_one(t: &Run) {
    assert_eq!(polls_if_moved(t, None, t.at(200)).await, 2);
    t.assert_now(200);
}

async fn a_waiting_sleep_moved_later_costs_one_extra_poll(t: &Run) {
    assert!(polls_if_moved(t, Some(t.at(200)), t.at(300)).await <= 3);
    t.assert_now(300);
}

async fn a_sleep_wakes_the_task_that_polled_it_last(t: &Run) {
    let (first, mut nap) = (Task::default(), sleep(t.ms(150)));
    first.wait_on(&mut nap);
    t.spawn(nap).await;
    t.assert_now(150);
    assert_eq!((first.wakes(), first.wakers_held()), (0, 0));
}

async fn a_ready_sleep_that_is_moved_wakes_its_task_with_no_poll(t: &Run) {
    let (mut nap, mut rings) = (sleep_until(t.at(10)), 0);
    let ticker = poll_fn(|cx| {
        if nap.poll_unpin(cx).is_ready() {
            rings += 1;
            t.assert_has_come(t.at(10 * rings));
            if rings == 10 {
                return Poll::Ready(());
            }
            nap.reschedule(t.at(10 * (rings + 1)));
        }
        Poll::Pending
    });
    ticker.await;
    t.assert_now(100);
}

async fn an_interval_or_a_queue_that_was_ready_arms_nothing(t: &Run) {
    let (task, mut ticks) = (Task::default(), tickwheel::interval(t.ms(10)));
    let mut queue = tickwheel::DelayQueue::new();
    queue.insert_at(t.at(0), ());
    // If the thread is held up between two ready deadlines, the second yields twice first.
    assert!((0..3).any(|_| task.poll(&mut ticks.tick()).is_ready()));
    assert!((0..3).any(|_| task.poll(&mut queue.next()).is_ready()));
    let yields = task.wakes();
    ticks.reschedule(t.at(5));
    queue.insert_at(t.at(5), ());
    t.until(50).await;
    assert_eq!((task.wakes(), task.wakers_held()), (yields, 0));
}

async fn a_dropped_sleep_wakes_no_one_unless_it_was_its_thread_s_last(t: &Run) {
    let (task, last) = (Task::default(), Task::default());
    let mut naps = [sleep(t.ms(150)), sleep(t.ms(150))];
    task.wait_on(&mut naps[0]);
    last.wait_on(&mut naps[1]);
    drop(naps);
    assert_eq!(task.wakers_held(), 0);
    // On a running clock the last stays armed, for the next sleep or timeout to take over.
    assert!(last.wakers_held() <= usize::from(!t.is_virtual()));
    t.work(200).await;
    assert_eq!((task.wakes(), last.wakers_held()), (0, 0));
}

async fn a_timer_is_the_same_from_another_thread(t: &Run) {
    t.work(100).await;
    let make = || (t.timer().now(), t.timer().sleep(t.ms(100)));
    let (seen, nap) = t.on_another_thread(make);
    t.assert_instant(seen, 100);
    nap.await;
    t.assert_now(200);
}

/// A timer whose clock can't be mistaken for another: it stands this many years ahead.
fn years_ahead(years: u64) -> tickwheel::Timer {
    let clock = ManualClock::new();
    clock.advance(Duration::from_secs(years * 365 * 86_400));
    clock.timer()
}

async fn the_innermost_timer_is_the_current_one(t: &Run) {
    let [outer, middle, inner] = [1, 2, 3].map(years_ahead);
    let nested = outer.with_current(async {
        let in_a_block = middle.timeout(None, async {
            let entered = inner.enter(|| tickwheel::Timer::current().now());
            let detached = tickwheel::detach(async { now() }).await;
            [entered, detached, now()]
        });
        (in_a_block.await.unwrap(), now())
    });
    let expected = ([inner.now(), middle.now(), middle.now()], outer.now());
    assert_eq!(nested.await, expected);
    t.assert_instant(now(), 0);
}

async fn a_free_function_takes_the_timer_when_it_is_called(t: &Run) {
    let frozen = years_ahead(1);
    let mut on_the_frozen_one = frozen.enter(|| sleep(t.ms(10)));
    frozen.with_current(sleep(t.ms(50))).await;
    t.assert_now(50);
    assert!(poll!(&mut on_the_frozen_one).is_pending());
}

async fn the_methods_of_a_timer_ignore_the_current_one(t: &Run) {
    let timer = t.timer();
    let under_another = years_ahead(1).with_current(async {
        timer.sleep(t.ms(10)).await;
        timer.sleep_until(t.at(20)).await;
        t.assert_now(20);
        t.assert_expired(timer.scope(t.ms(10), |_| pending::<()>()).await, 30);
        t.assert_expired(timer.scope_at(t.at(40), |_| pending::<()>()).await, 40);
        let idle = timer.idle(t.ms(10)).scope(|_| pending::<()>());
        t.assert_expired(idle.await, 50);
        t.assert_instant(timer.interval(t.ms(10)).tick().await, 50);
        assert_eq!(timer.interval_at(t.at(60), t.ms(10)).tick().await, t.at(60));
        let mut queue = timer.delay_queue();
        queue.insert(t.ms(10), ());
        t.assert_instant(poll_fn(|cx| queue.poll_expired(cx)).await.when, 70);
    });
    under_another.await;
}
