//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, value_parser};
use lab::workload::{MOST_TIMERS, Workload};
use lab::{Entrant, Mix, Pattern, contenders, plot};

/// Runs a pattern or a recorded trace over several timers, checks what they fired, and compares them.
#[derive(Parser)]
#[command(name = "workload")]
pub struct Flags {
    /// What is done to the timers
    #[arg(long, value_enum, default_value_t = Pattern::Heartbeats)]
    pattern: Pattern,
    /// In place of a pattern, shares such as later=70,earlier=10,cancel=15,expire=5
    #[arg(long, conflicts_with = "pattern", value_name = "SHARES")]
    mix: Option<Mix>,
    /// The timers' limit, from 1ms to 24h [default: 30s in virtual time; in real time 4us for each
    /// timer, and at least 50ms]
    #[arg(long, value_parser = window)]
    pub window: Option<Duration>,
    /// How many timers, over all threads; at most 10,000,000
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=MOST_TIMERS as i64))]
    timers: u32,
    /// How many threads, each with timers of its own
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    threads: u32,
    /// The least time for each contender, such as 500ms or 2s; a run also lasts three windows
    #[arg(long, default_value = "1s", value_parser = positive_duration)]
    duration: Duration,
    /// Visits to each timer in a window [default: 30 in virtual time, flat out in real time]
    #[arg(long, value_parser = value_parser!(u32).range(1..=10_000))]
    visits: Option<u32>,
    /// Decides the order of visits, and random limits
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// In place of all the above, replay a CSV with the header time_us,op,id,limit_us
    #[arg(long, value_name = "FILE", conflicts_with_all = PATTERN_FLAGS)]
    pub trace: Option<PathBuf>,
    /// Replay this many times as fast in real time [default: so that it takes at most 10s]
    #[arg(long, requires = "trace", conflicts_with_all = PATTERN_FLAGS)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub speed: Option<u32>,
    /// How often the contenders take turns; the cost is then a median, with the least and greatest
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..))]
    pub samples: u8,
    /// Which timers to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_parser = entrant())]
    contenders: Vec<Entrant>,
    /// Print JSON in place of the tables
    #[arg(long)]
    pub json: bool,
    /// Also draw the cost of an operation
    #[arg(long, value_name = "FILE.svg", value_parser = plot::svg_path)]
    pub plot: Option<PathBuf>,
}

const PATTERN_FLAGS: [&str; 8] = [
    "pattern", "mix", "window", "timers", "threads", "duration", "visits", "seed",
];

impl Flags {
    pub fn entrants(&self) -> &[Entrant] {
        match &self.contenders[..] {
            [] => contenders::ALL,
            chosen => chosen,
        }
    }

    pub fn workload(&self) -> anyhow::Result<Workload> {
        ensure!(
            self.timers >= self.threads,
            "--timers must be at least --threads, so that each thread has one"
        );
        let mut workload = Workload {
            pattern: self.mix.map_or(self.pattern, Pattern::Mix),
            timers: self.timers as usize,
            threads: self.threads as usize,
            duration: self.duration,
            visits: self.visits,
            seed: self.seed,
        };
        if workload.pattern == Pattern::Expiry && workload.visits.take().is_some() {
            eprintln!("warning: --visits is ignored, since expiry visits each timer once");
        }
        workload.check()?;
        Ok(workload)
    }
}

fn entrant() -> impl TypedValueParser<Value = Entrant> {
    let all = || contenders::ALL.iter().copied();
    PossibleValuesParser::new(all().map(|entrant| entrant.name))
        .try_map(move |name| all().find(|entrant| entrant.name == name).ok_or("unknown"))
}

fn positive_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be more than zero");
    Ok(duration)
}

fn window(text: &str) -> anyhow::Result<Duration> {
    let window = positive_duration(text)?;
    ensure!(
        window <= Duration::from_secs(24 * 3_600),
        "the limit is 24h"
    );
    ensure!(
        window.subsec_nanos() % 1_000_000 == 0,
        "it must be whole milliseconds, which are the ticks of virtual time"
    );
    Ok(window)
}
