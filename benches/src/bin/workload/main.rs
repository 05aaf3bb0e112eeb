//! Runs one pattern over several timers, checks what they fired, and compares them.

mod report;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use lab::workload::{Outcome, Workload};
use lab::{Entrant, Pattern, contenders, plot};

/// Runs one pattern over several timers, checks what they fired, and compares them.
#[derive(Parser)]
#[command(name = "workload")]
struct Flags {
    /// What is done to the timers
    #[arg(long, value_enum, default_value_t = Pattern::Heartbeats)]
    pattern: Pattern,
    /// How many timers, over all threads
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    timers: u32,
    /// How many threads, each with timers of its own
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    threads: u32,
    /// The least time for each contender, such as 500ms or 2s; a run also lasts three windows
    #[arg(long, default_value = "1s", value_parser = positive_duration)]
    duration: Duration,
    /// Visits to each timer in a window [default: 30 for wheels, flat out for futures]
    #[arg(long, value_parser = value_parser!(u32).range(1..=10_000))]
    visits: Option<u32>,
    /// Decides the order of visits, and random limits
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Which timers to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_parser = entrant())]
    contenders: Vec<Entrant>,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Also draw the cost of an operation
    #[arg(long, value_name = "FILE.svg", value_parser = plot::svg_path)]
    plot: Option<PathBuf>,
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

fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    if flags.timers < flags.threads {
        let message = "--timers must be at least --threads, so that each thread has one";
        (Flags::command().error(ErrorKind::ArgumentConflict, message)).exit();
    }
    let workload = Workload {
        pattern: flags.pattern,
        timers: flags.timers as usize,
        threads: flags.threads as usize,
        duration: flags.duration,
        visits: flags.visits,
        seed: flags.seed,
    };
    let outcomes = match &flags.contenders[..] {
        [] => run(&workload, contenders::ALL)?,
        chosen => run(&workload, chosen)?,
    };

    let text = match flags.json {
        true => report::json(&workload, &outcomes)?,
        false => report::table(&workload, &outcomes),
    };
    writeln!(std::io::stdout(), "{text}")?;
    if let Some(path) = flags.plot {
        std::fs::write(&path, report::plot(&workload, &outcomes)?)
            .with_context(|| format!("could not write {}", path.display()))?;
    }
    for outcome in outcomes {
        outcome.faults.judge(outcome.contender)?;
    }
    Ok(())
}

fn run(workload: &Workload, entrants: &[Entrant]) -> anyhow::Result<Vec<Outcome>> {
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}")?;
    let bar = ProgressBar::new(100 * entrants.len() as u64).with_style(style);
    let run_one = |(done, entrant): (u64, &Entrant)| {
        bar.set_message(entrant.name);
        if bar.is_hidden() {
            eprintln!("[{}/{}] {}", done + 1, entrants.len(), entrant.name);
        }
        let progress = |part: f64| bar.set_position(100 * done + (100.0 * part) as u64);
        workload.run(*entrant, &progress)
    };
    let outcomes = (0..).zip(entrants).map(run_one).collect();
    bar.finish_and_clear();
    Ok(outcomes)
}
