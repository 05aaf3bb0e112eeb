//! What a move and a cancelled timeout cost beside gloo-timers and futures-timer, for `js/run.mjs`.
#![cfg(target_os = "unknown")]

use std::hint::black_box;
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use futures::poll;
use futures_lite::future::yield_now;
use gloo_timers::future::TimeoutFuture;
use wasm_bindgen::prelude::wasm_bindgen;
use web_time::Instant;

const LIMIT: Duration = Duration::from_secs(30);
const OPERATIONS: u32 = 5_000;
const ROUNDS: usize = 41;

trait Contender {
    type Sleep: Future<Output = ()> + Unpin;

    fn sleep() -> Self::Sleep;

    fn move_later(sleep: &mut Self::Sleep);

    async fn timeout<F: Future>(body: F) -> Option<F::Output> {
        match select(pin!(body), Self::sleep()).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }
}

struct Tickwheel;

impl Contender for Tickwheel {
    type Sleep = tickwheel::Sleep;

    fn sleep() -> Self::Sleep {
        tickwheel::sleep(LIMIT)
    }

    fn move_later(sleep: &mut Self::Sleep) {
        sleep.reschedule_in(LIMIT);
    }

    async fn timeout<F: Future>(body: F) -> Option<F::Output> {
        tickwheel::timeout(LIMIT, body).await.ok()
    }
}

struct Gloo;

impl Contender for Gloo {
    type Sleep = TimeoutFuture;

    fn sleep() -> Self::Sleep {
        TimeoutFuture::new(LIMIT.as_millis() as u32)
    }

    fn move_later(sleep: &mut Self::Sleep) {
        *sleep = Self::sleep();
    }
}

struct FuturesTimer;

impl Contender for FuturesTimer {
    type Sleep = futures_timer::Delay;

    fn sleep() -> Self::Sleep {
        futures_timer::Delay::new(LIMIT)
    }

    fn move_later(sleep: &mut Self::Sleep) {
        sleep.reset(LIMIT);
    }
}

#[derive(Clone, Copy, Debug)]
enum Work {
    /// The move alone. The peers would also need a poll, to be given the waker again.
    Move,
    /// As in a loop around a `select!`.
    MoveAndPoll,
    /// The body waits once. The timeout is polled by hand, so that the executor isn't counted.
    CancelledTimeout,
    /// The same, with the task woken and run again by wasm-bindgen-futures.
    CancelledTimeoutWithExecutor,
}

/// Nanoseconds for each operation.
async fn measure<C: Contender>(work: Work) -> f64 {
    let start = Instant::now();
    match work {
        Work::Move | Work::MoveAndPoll => {
            let mut sleep = C::sleep();
            assert!(poll!(&mut sleep).is_pending());
            for _ in 0..OPERATIONS {
                C::move_later(black_box(&mut sleep));
                if matches!(work, Work::MoveAndPoll) {
                    assert!(poll!(&mut sleep).is_pending());
                }
            }
        }
        Work::CancelledTimeout => {
            for _ in 0..OPERATIONS {
                let mut block = pin!(C::timeout(yield_now()));
                assert!(poll!(&mut block).is_pending());
                assert!(block.await.is_some());
            }
        }
        Work::CancelledTimeoutWithExecutor => {
            for _ in 0..OPERATIONS {
                assert!(C::timeout(yield_now()).await.is_some());
            }
        }
    }
    let nanos = start.elapsed().as_secs_f64() * 1e9;
    // The peers' finalizers run here, uncounted.
    TimeoutFuture::new(0).await;
    nanos / f64::from(OPERATIONS)
}

/// A table of each contender's fastest round. A busy machine interrupts the longer rounds more often,
/// so medians would flatter tickwheel.
#[wasm_bindgen]
pub async fn run() -> String {
    use Work::*;
    let mut table = String::from("| Work | tickwheel | gloo-timers | futures-timer | Ratio |");
    for work in [
        Move,
        MoveAndPoll,
        CancelledTimeout,
        CancelledTimeoutWithExecutor,
    ] {
        let mut samples = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            samples[0].push(measure::<Tickwheel>(work).await);
            samples[1].push(measure::<Gloo>(work).await);
            samples[2].push(measure::<FuturesTimer>(work).await);
        }
        let [ours, gloo, futures_timer] =
            samples.map(|nanos| nanos.into_iter().fold(f64::MAX, f64::min));
        let ratio = gloo.min(futures_timer) / ours;
        table +=
            &format!("\n| {work:?} | {ours:.0} | {gloo:.0} | {futures_timer:.0} | {ratio:.1}x |");
    }
    table
}
