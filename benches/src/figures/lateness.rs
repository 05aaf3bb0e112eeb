//! How long after its deadline a task runs, on a runtime that has little else to do.

use std::time::{Duration, Instant};

use futures::stream::{FuturesUnordered, StreamExt};

use super::{Probe, Row};
use crate::runtimes::tokio_on_this_thread;

const SLEEPERS: u64 = 20;
const SLEEPS_EACH: usize = 50;

pub(super) fn on_tokio() -> Row {
    let ours = || tokio_on_this_thread().block_on(median_micros(tickwheel::sleep_until));
    let sleep = |when: Instant| tokio::time::sleep_until(when.into());
    let own = move || tokio_on_this_thread().block_on(median_micros(sleep));
    row("tokio", ours, own)
}

pub(super) fn on_smol() -> Row {
    let ours = || {
        smol::block_on(median_micros(|when| {
            tickwheel_smol::timer().sleep_until(when)
        }))
    };
    let own = || smol::block_on(median_micros(smol::Timer::at));
    row("smol", ours, own)
}

fn row(runtime: &'static str, ours: fn() -> f64, own: impl Fn() -> f64 + 'static) -> Row {
    Row {
        name: format!("Lateness: median on {runtime}"),
        unit: "µs",
        probes: vec![Probe::new("tickwheel", ours), Probe::new(runtime, own)],
    }
}

async fn median_micros<S: Future>(sleep_until: fn(Instant) -> S) -> f64 {
    let sleeper = async |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut lateness = Vec::with_capacity(SLEEPS_EACH);
        for _ in 0..SLEEPS_EACH {
            let when = Instant::now() + Duration::from_micros(rng.u64(1_000..40_000));
            sleep_until(when).await;
            lateness.push((Instant::now().checked_duration_since(when)).expect("never early"));
        }
        lateness
    };
    let sleepers: FuturesUnordered<_> = (0..SLEEPERS).map(sleeper).collect();
    let mut all = sleepers.concat().await;
    all.sort();
    all[all.len() / 2].as_secs_f64() * 1e6
}
