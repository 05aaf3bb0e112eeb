//! A whole run of one contender through a pattern, on any number of threads.

use std::time::{Duration, Instant};

use anyhow::ensure;
use cpu_time::ThreadTime;
use indicatif::HumanCount;
use serde::Serialize;

use crate::checkpoints::Checkpoints;
use crate::outcome::{Share, seconds};
use crate::rounds::{Plan, Rounds};
use crate::session::Session;
use crate::{Clock, Entrant, Mix, Pattern};

pub use crate::outcome::{Outcome, Percentiles};

/// The most timers in a run. With the lab's own records, the largest contender then takes about 5 GB.
pub const MOST_TIMERS: usize = 10_000_000;

/// The most visits in a window, to all timers together. `binary-heap` keeps 16 bytes for each.
const MOST_VISITS: u64 = MOST_TIMERS as u64 * Plan::VIRTUAL_VISITS as u64;

/// A run goes on for at least this many windows, so that work that was put off is paid for.
const LEAST_WINDOWS: f64 = 3.0;

/// What to run.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Workload {
    /// What is done to the timers.
    pub pattern: Pattern,
    /// The timers of all threads together; at least one each.
    pub timers: usize,
    /// Each has timers of its own. Futures share a runtime; bare wheels share nothing.
    pub threads: usize,
    /// The least time to run for.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub duration: Duration,
    /// The visits to each timer in a window, if not the default.
    pub visits: Option<u32>,
    /// Decides the order of visits, and random limits.
    pub seed: u64,
}

impl Workload {
    /// Says why it can't be run, if it can't.
    pub fn check(&self) -> anyhow::Result<()> {
        let most = HumanCount(MOST_TIMERS as u64);
        ensure!(self.timers <= MOST_TIMERS, "the limit is {most} timers");
        ensure!(
            (1..=self.timers).contains(&self.threads),
            "there must be at least one thread, and a timer for each"
        );
        let visits = u64::from(self.visits.unwrap_or(1)) * self.timers as u64;
        ensure!(
            (1..=MOST_VISITS).contains(&visits),
            "timers times visits must be from 1 to {}",
            HumanCount(MOST_VISITS)
        );
        let is_empty_mix = self.pattern == Pattern::Mix(Mix::default());
        ensure!(
            !is_empty_mix,
            "a mix must have a share that is more than zero"
        );
        Ok(())
    }

    /// 30 s in virtual time. In real time, 4 µs for each timer and at least 50 ms.
    pub fn default_window(&self, clock: Clock) -> Duration {
        match clock {
            Clock::Virtual => Plan::VIRTUAL_WINDOW,
            Clock::Real => Plan::real_window(self.timers),
        }
    }

    /// Runs `entrant` with the [default window](Self::default_window), and calls `progress` now and
    /// then with the part done, from 0 to 1.
    ///
    /// # Panics
    ///
    /// If [`check`](Self::check) fails, or the contender panics on any thread.
    pub fn run(&self, entrant: Entrant, progress: &(dyn Fn(f64) + Sync)) -> Outcome {
        self.run_with_window(self.default_window(entrant.clock), entrant, progress)
    }

    /// Like [`run`](Self::run), with `window` as the timers' limit. Virtual time rounds it up to a
    /// whole millisecond.
    ///
    /// # Panics
    ///
    /// As `run` does, and if `window` is zero.
    pub fn run_with_window(
        &self,
        window: Duration,
        entrant: Entrant,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Outcome {
        self.check().expect("a workload that can be run");
        assert!(!window.is_zero(), "a window must be more than zero");
        Session::warm_up(entrant);
        let checkpoints = Checkpoints::new(self.threads);
        let run_thread = |thread: usize| {
            let _guard = checkpoints.abandon_on_panic();
            let plan = Plan {
                pattern: self.pattern,
                timers: (self.timers + thread) / self.threads,
                window,
                visits: self.visits,
                seed: self.seed.wrapping_add(thread as u64),
            };
            let progress = if thread == 0 { progress } else { &|_| {} };
            self.run_share(entrant, plan, &checkpoints, progress)
        };
        let shares: Vec<Share> = std::thread::scope(|scope| {
            // Spawning panics if the system has no thread to give.
            let _guard = checkpoints.abandon_on_panic();
            let spawn = |thread| scope.spawn(move || run_thread(thread));
            let threads: Vec<_> = (0..self.threads).map(spawn).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined
                .filter_map(|share| share.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });

        let [empty, armed, end] = checkpoints.into_readings()[..] else {
            unreachable!("there are three checkpoints");
        };
        let bytes = armed.bytes.max(end.bytes) - empty.bytes;
        Outcome::new(
            entrant,
            window,
            &shares,
            empty..end,
            bytes / self.timers as f64,
        )
    }

    /// One thread's part. `None` if another thread has panicked.
    fn run_share(
        &self,
        entrant: Entrant,
        plan: Plan,
        checkpoints: &Checkpoints,
        progress: &dyn Fn(f64),
    ) -> Option<Share> {
        let mut rounds = Rounds::new(entrant.clock, plan);
        let harness = rounds.harness(entrant).with_latency();
        checkpoints.pass()?;
        let cpu = ThreadTime::now();
        let mut session = harness.start();
        rounds.arm_all(&mut session);
        checkpoints.pass()?;

        rounds.count_from_now(&session);
        let start = Instant::now();
        let mut done = 0.0;
        while done < 1.0 && !checkpoints.is_abandoned() {
            rounds.run_one(&mut session);
            let by_time = start.elapsed().div_duration_f64(self.duration);
            done = by_time.min(rounds.windows(&session) / LEAST_WINDOWS);
            progress(done.min(1.0));
        }
        let (tally, cpu, pace) = (session.harness.tally, cpu.elapsed(), rounds.pace(&session));
        checkpoints.pass()?;

        // What is still armed then expires in one burst, whose lateness is not the pattern's.
        let lateness = session.harness.referee.lateness.clone();
        session.drain();
        Some(Share {
            harness: session.harness,
            tally,
            cpu,
            pace,
            lateness,
        })
    }
}
