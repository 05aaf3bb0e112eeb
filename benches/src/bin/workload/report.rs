//! A run's outcomes as tables, as JSON and as a plot.
//!
//! A bare wheel in virtual time does less than a future in real time, so each clock is shown apart.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanCount;
use lab::contenders::is_ours;
use lab::plot::{self, Bar, Panel, rounded};
use lab::workload::{Outcome, Percentiles};
use lab::{Clock, Pace, Spread};
use serde::Serialize;

use crate::job::Job;

pub struct Report<'a> {
    job: &'a Job,
    virtual_time: Vec<Summary>,
    real_time: Vec<Summary>,
}

/// One contender's samples.
#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    median: Outcome,
    samples: usize,
    ns_per_operation_spread: Spread,
}

impl<'a> Report<'a> {
    pub fn new(job: &'a Job, samples: &[Vec<Outcome>]) -> Report<'a> {
        let summaries = samples.iter().map(|samples| Summary {
            median: Outcome::median(samples),
            samples: samples.len(),
            ns_per_operation_spread: Spread::of(samples.iter().map(|one| one.ns_per_operation)),
        });
        let (virtual_time, real_time) =
            summaries.partition(|summary| summary.median.clock == Clock::Virtual);
        Report {
            job,
            virtual_time,
            real_time,
        }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        let summaries = self.virtual_time.iter().chain(&self.real_time);
        summaries.map(|summary| &summary.median)
    }

    /// Each clock that had a contender, with its heading.
    fn groups(&self) -> impl Iterator<Item = (String, &[Summary])> {
        let groups = [&self.virtual_time[..], &self.real_time[..]].into_iter();
        groups.filter_map(|group| {
            let first = &group.first()?.median;
            Some((self.job.heading(first.clock, first.window), group))
        })
    }

    pub fn json(&self) -> serde_json::Result<String> {
        serde_json::to_string_pretty(&serde_json::json!({
            "workload": self.job.to_json(),
            "virtual_time": self.virtual_time,
            "real_time": self.real_time,
        }))
    }

    pub fn tables(&self) -> String {
        let mut text = self.job.title();
        for (heading, group) in self.groups() {
            text += &format!("\n\n{heading}\n\n{}", table(group));
        }
        text
    }

    pub fn plot(&self) -> anyhow::Result<String> {
        let panel = |(heading, group): (String, &[Summary])| {
            let bars = Vec::from_iter(group.iter().map(bar));
            Panel {
                heading,
                most: bars.iter().map(|bar| bar.value).fold(0.0, f64::max),
                line: None,
                bars,
            }
        };
        let title = format!("{}: the cost of one operation", self.job.title());
        plot::bars(&title, &Vec::from_iter(self.groups().map(panel)))
    }
}

fn table(group: &[Summary]) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header([
        "contender",
        "ns/op",
        "ops/s achieved",
        group[0].median.pace.unit,
        "% later / earlier / cancel / expire",
        "latency p50 / p99 / p99.9",
        "longest expire",
        "B/timer",
        "lateness p50 / p99 / p99.9",
        "fired",
        "check",
    ]);
    table.add_rows(group.iter().map(row));
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}

fn row(summary: &Summary) -> [String; 11] {
    let outcome = &summary.median;
    let check = if outcome.faults.is_empty() {
        "ok".into()
    } else {
        outcome.faults.to_string()
    };
    let mix = outcome.mix.percentages().map(|share| share.to_string());
    [
        outcome.contender.into(),
        summary.ns_per_operation_spread.to_string(),
        rate(outcome.operations_per_second),
        rounded(outcome.pace.achieved) + &shortfall(outcome.pace),
        mix.join(" / "),
        percentiles(outcome.latency_ns),
        time(outcome.longest_expire_ns),
        format!("{:.0}", outcome.bytes_per_timer),
        percentiles(outcome.lateness_ns),
        HumanCount(outcome.fired).to_string(),
        check,
    ]
}

fn bar(summary: &Summary) -> Bar {
    let (outcome, pace) = (&summary.median, summary.median.pace);
    Bar {
        label: outcome.contender.into(),
        value: outcome.ns_per_operation,
        note: format!(
            "{} ns at {} ops/s, {} {}{}",
            summary.ns_per_operation_spread,
            rate(outcome.operations_per_second),
            rounded(pace.achieved),
            pace.unit,
            shortfall(pace)
        ),
        stands_out: is_ours(outcome.contender),
    }
}

fn rate(per_second: f64) -> String {
    if per_second < 1e6 {
        rounded(per_second)
    } else {
        format!("{} M", rounded(per_second / 1e6))
    }
}

fn shortfall(pace: Pace) -> String {
    let missed = pace.asked.filter(|_| pace.missed);
    missed.map_or(String::new(), |asked| {
        format!(" (MISSED {})", rounded(asked))
    })
}

fn percentiles(nanos: Option<Percentiles>) -> String {
    nanos.map_or("-".into(), |nanos| {
        [nanos.p50, nanos.p99, nanos.p999].map(time).join(" / ")
    })
}

fn time(nanos: u64) -> String {
    let decimals = usize::from(nanos >= 1_000);
    format!("{:.decimals$?}", Duration::from_nanos(nanos))
}
