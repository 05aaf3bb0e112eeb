//! Runs a pattern or a recorded trace over several timers, checks what they fired, and compares them.

mod flags;
mod job;
mod report;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use lab::Entrant;
use lab::workload::Outcome;

use flags::Flags;
use job::Job;
use report::Report;

fn main() -> ExitCode {
    let Err(error) = compare(Flags::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn compare(flags: Flags) -> anyhow::Result<()> {
    let job = Job::new(&flags)?;
    if let Job::Pattern { workload, .. } = &job {
        warn_if_cores_are_shared(workload.threads);
    }
    let samples = run(&job, flags.entrants(), flags.samples)?;

    let report = Report::new(&job, &samples);
    let text = if flags.json {
        report.json()?
    } else {
        report.tables()
    };
    writeln!(std::io::stdout(), "{text}")?;
    if let Some(path) = flags.plot {
        std::fs::write(&path, report.plot()?)
            .with_context(|| format!("could not write {}", path.display()))?;
    }
    for outcome in report.outcomes() {
        outcome.faults.judge(outcome.contender)?;
    }
    Ok(())
}

fn warn_if_cores_are_shared(threads: usize) {
    let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    if threads > cores {
        eprintln!(
            "warning: {threads} threads share {cores} cores, so costs include waits for a core"
        );
    }
}

/// Each entrant's samples. They take turns, so that a change in the machine's speed falls on all.
fn run(job: &Job, entrants: &[Entrant], samples: u8) -> anyhow::Result<Vec<Vec<Outcome>>> {
    let runs = entrants.len() * usize::from(samples);
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}")?;
    let bar = ProgressBar::new(100 * runs as u64).with_style(style);
    let mut outcomes = vec![Vec::new(); entrants.len()];
    for run in 0..runs {
        let index = run % entrants.len();
        let entrant = entrants[index];
        bar.set_message(entrant.name);
        if bar.is_hidden() {
            eprintln!("[{}/{runs}] {}", run + 1, entrant.name);
        }
        let progress = |part: f64| bar.set_position((100.0 * (run as f64 + part)) as u64);
        outcomes[index].push(job.run(entrant, &progress));
    }
    bar.finish_and_clear();
    Ok(outcomes)
}
