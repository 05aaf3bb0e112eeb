//! Wakers that do more than schedule a task.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use conformance::{Run, on_every_executor};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::bystanders::{Bystanders, FAULT};
use crate::probe::{Probe, armed, poll, waker};
use crate::{PanicsOnDrop, panic_quietly};

on_every_executor![
    wakers_that_panic,
    wakers_whose_destructors_panic,
    a_waker_that_drops_timers,
    a_waker_that_arms_timers,
    a_waker_that_moves_a_timer_into_the_past,
    a_waker_that_polls_inline,
];

async fn wakers_that_panic(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let panics = waker(panic_quietly);
    let mut faulty: Vec<_> = (0..200)
        .map(|_| armed(t.timer(), t.at(FAULT), &panics))
        .collect();
    bystanders.assert_unharmed().await;
    assert!(
        faulty
            .iter_mut()
            .all(|sleep| poll(sleep, &panics).is_ready())
    );
}

async fn wakers_whose_destructors_panic(t: &Run) {
    let bystanders = Bystanders::arm(t);
    // The wheel has the only clone of each waker.
    let [mut fired, mut replaced, cancelled] = [(); 3].map(|()| {
        let bomb = PanicsOnDrop;
        armed(t.timer(), t.at(100_000), &waker(move || _ = &bomb))
    });
    fired.reschedule(t.at(FAULT));
    let successor = conformance::Task::default();
    assert!(successor.poll(&mut replaced).is_pending());
    replaced.reschedule(t.at(FAULT));
    drop(cancelled);

    bystanders.assert_unharmed().await;
    assert_eq!(successor.wakes(), 1);
}

async fn a_waker_that_drops_timers(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let doomed = Arc::new(Mutex::new(Vec::new()));
    let to_drop = doomed.clone();
    let drops = waker(move || to_drop.lock().unwrap().clear());
    let later = conformance::Task::default();
    // Its own, those that are due with it, and one that isn't due yet.
    let mut sleeps: Vec<_> = (0..200)
        .map(|_| armed(t.timer(), t.at(FAULT), &drops))
        .collect();
    sleeps.push(armed(t.timer(), t.at(FAULT + 150), &later.waker()));
    // The last one that is dropped early may stay armed, for the thread's next sleep to take over.
    sleeps.push(armed(t.timer(), t.at(FAULT + 150), &waker(|| ())));
    *doomed.lock().unwrap() = sleeps;

    bystanders.assert_unharmed().await;
    assert!(doomed.lock().unwrap().is_empty());
    assert_eq!((later.wakes(), later.wakers_held()), (0, 0));
}

async fn a_waker_that_arms_timers(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let made = Arc::new(Mutex::new(Vec::new()));
    let (run, log) = (t.clone(), made.clone());
    let arms = waker(move || {
        // In the past, due now, before the driver's next wake, and after it.
        for ms in [FAULT + 150, FAULT + 50, FAULT, 0] {
            let probe = Probe::at(run.timer(), run.at(ms));
            log.lock().unwrap().push((probe, ms.max(FAULT)));
        }
    });
    let _faulty = armed(t.timer(), t.at(FAULT), &arms);
    bystanders.assert_unharmed().await;

    let made = made.lock().unwrap();
    assert_eq!(made.len(), 4);
    for (probe, ms) in &*made {
        assert_eq!(probe.wakes().len(), 1);
        t.assert_instant(probe.wakes()[0], *ms);
    }
}

async fn a_waker_that_moves_a_timer_into_the_past(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let block = tickwheel::timeout(None, pending::<()>());
    let (deadline, past) = (block.deadline(), t.at(0));
    let task = t.spawn(block.map(|outcome| (outcome, tickwheel::now())));
    let moves = waker(move || deadline.reschedule(past).unwrap());
    let _faulty = armed(t.timer(), t.at(FAULT), &moves);
    bystanders.assert_unharmed().await;

    let (outcome, ended) = task.await;
    assert_eq!(outcome.unwrap_err().when(), past);
    t.assert_instant(ended, FAULT);
}

/// A task that is polled by whoever wakes it.
struct Inline {
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    /// A wake during a poll leaves the next poll to the thread that is polling.
    polls_owed: AtomicUsize,
}

impl Wake for Inline {
    fn wake(self: Arc<Self>) {
        let mut is_mine = self.polls_owed.fetch_add(1, SeqCst) == 0;
        while is_mine {
            let waker = Waker::from(self.clone());
            let is_done = |future: &mut BoxFuture<()>| poll(future, &waker).is_ready();
            self.future.lock().unwrap().take_if(is_done);
            is_mine = self.polls_owed.fetch_sub(1, SeqCst) > 1;
        }
    }
}

async fn a_waker_that_polls_inline(t: &Run) {
    let bystanders = Bystanders::arm(t);
    let run = t.clone();
    let steps = async move {
        let mut times = Vec::new();
        for step in 1..=30 {
            let when = run.at(10 * step);
            match step % 3 {
                0 => tickwheel::sleep_until(when).await,
                1 => drop(tickwheel::timeout_at(when, run.work(1_000)).await),
                _ => {
                    let block = tickwheel::scope(run.ms(5_000), async |deadline| {
                        deadline.reschedule(when).unwrap();
                        pending::<()>().await;
                    });
                    block.await.unwrap_err();
                }
            }
            times.push(tickwheel::now());
        }
        times
    };
    let (task, times) = t.timer().with_current(steps).remote_handle();
    Wake::wake(Arc::new(Inline {
        future: Mutex::new(Some(task.boxed())),
        polls_owed: AtomicUsize::new(0),
    }));
    bystanders.assert_unharmed().await;
    times
        .await
        .into_iter()
        .zip(1..)
        .for_each(|(time, step)| t.assert_instant(time, 10 * step));
}
