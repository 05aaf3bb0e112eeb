//! Deadlines through steps of the wall clock and suspends.

mod blocks;
mod large_steps;
mod real_clocks;
mod sleeps;
mod suspend;
mod watcher;

use std::time::{Duration, SystemTime};

use tickwheel::{Instant, ManualClock};
use tickwheel_wall::Simulation;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);

/// Where the wall clock starts.
fn noon() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_014_400)
}

/// A simulated machine, in virtual time.
struct Bench {
    machine: Simulation,
    start: Instant,
}

impl Bench {
    fn run(test: impl AsyncFnOnce(&Bench)) {
        ManualClock::new().block_on(async {
            let (machine, start) = (Simulation::start(noon()), tickwheel::now());
            test(&Bench { machine, start }).await;
        });
    }

    /// The time that the machine has run for, without its suspends.
    fn awake(&self) -> Duration {
        tickwheel::now() - self.start
    }

    /// Runs `future`, and calls `change` once the machine has been awake for `after`.
    async fn meanwhile<F: Future>(
        &self,
        after: Duration,
        change: impl FnOnce(&Simulation),
        future: F,
    ) -> F::Output {
        let change = async {
            tickwheel::sleep_until(self.start + after).await;
            change(&self.machine);
        };
        // As a stream's items they have wakers of their own, so the change doesn't poll `future`.
        let mut alone = futures::stream::FuturesUnordered::from_iter([future]);
        futures::join!(futures::StreamExt::next(&mut alone), change)
            .0
            .unwrap()
    }
}
