//! After a stall several timers are overdue at once. An expiry must not overtake an earlier one.
//!
//! This needs the current-thread runtime. A worker runs what was woken last first, so there tokio's own
//! timeout loses too.

use std::future::pending;
use std::thread;

use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::{Limiter, as_task, ms, one_thread};

/// What the producer of a message waits for.
#[derive(Clone, Copy, Debug)]
enum Sleep {
    Ours,
    Tokio,
}

/// A message is due at 400 ms and its limit at 600 ms, and the thread stalls past both. The alarm was
/// set for `alarm` ms. An earlier wait of the same task may have left its waker armed for 300 ms.
async fn is_heard(limiter: Limiter, sleep: Sleep, alarm: u64) -> bool {
    let (start, (sender, mut messages)) = (Instant::now(), mpsc::unbounded_channel());
    tokio::spawn(tickwheel::timeout(ms(alarm), pending::<()>()));
    tokio::spawn(async move {
        let when = start + ms(400);
        match sleep {
            Sleep::Ours => tickwheel::sleep_until(when.into_std()).await,
            Sleep::Tokio => tokio::time::sleep_until(when).await,
        }
        sender.send(())
    });
    limiter.run(ms(300), tokio::task::yield_now()).await;
    tokio::spawn(async { thread::sleep(ms(700)) });
    limiter.run(ms(600), messages.recv()).await.is_some()
}

#[test]
fn a_message_whose_sleep_ends_inside_the_limit_is_heard_after_a_stall() {
    thread::scope(|threads| {
        for limiter in Limiter::ALL {
            for sleep in [Sleep::Ours, Sleep::Tokio] {
                // tokio's timeout can't know of our sleep's place in the order.
                if matches!((limiter, sleep), (Limiter::Tokio, Sleep::Ours)) {
                    continue;
                }
                for alarm in [200, 350] {
                    let heard = move || as_task(&one_thread(), is_heard(limiter, sleep, alarm));
                    threads.spawn(move || assert!(heard(), "{limiter:?} {sleep:?} {alarm}"));
                }
            }
        }
    });
}
