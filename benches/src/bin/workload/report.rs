//! A run's outcomes as a table, as JSON and as a plot.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanCount;
use lab::Clock;
use lab::contenders::is_ours;
use lab::plot::{self, Bar, rounded};
use lab::workload::{Outcome, Percentiles, Workload};

pub fn json(workload: &Workload, outcomes: &[Outcome]) -> serde_json::Result<String> {
    serde_json::to_string_pretty(&serde_json::json!({ "workload": workload, "outcomes": outcomes }))
}

pub fn table(workload: &Workload, outcomes: &[Outcome]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header([
        "contender",
        "clock",
        "M ops/s",
        "ns/op",
        "latency p50 / p99 / p99.9",
        "longest expire",
        "B/timer",
        "lateness p50 / p99 / p99.9",
        "fired",
        "check",
    ]);
    table.add_rows(outcomes.iter().map(row));
    for column in table.column_iter_mut().skip(2) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    format!("{}\n\n{table}", title(workload))
}

fn row(outcome: &Outcome) -> [String; 10] {
    let clock = match outcome.clock {
        Clock::Virtual => "virtual",
        Clock::Real => "real",
    };
    [
        outcome.contender.into(),
        clock.into(),
        rounded(outcome.operations_per_second / 1e6),
        rounded(outcome.ns_per_operation),
        percentiles(outcome.latency_ns),
        time(outcome.longest_expire_ns),
        format!("{:.0}", outcome.bytes_per_timer),
        percentiles(outcome.lateness_ns),
        HumanCount(outcome.fired).to_string(),
        match outcome.faults.is_empty() {
            true => "ok".into(),
            false => outcome.faults.to_string(),
        },
    ]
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

pub fn plot(workload: &Workload, outcomes: &[Outcome]) -> anyhow::Result<String> {
    let bar = |outcome: &Outcome| Bar {
        label: outcome.contender.into(),
        value: outcome.ns_per_operation,
        note: format!("{} ns", rounded(outcome.ns_per_operation)),
        stands_out: is_ours(outcome.contender),
    };
    let bars: Vec<Bar> = outcomes.iter().map(bar).collect();
    let most = bars.iter().map(|bar| bar.value).fold(0.0, f64::max);
    let title = format!("{}: the cost of one operation", title(workload));
    plot::bars(&title, &bars, most, None)
}

fn title(workload: &Workload) -> String {
    let (timers, threads) = (HumanCount(workload.timers as u64), workload.threads);
    let plural = if threads == 1 { "" } else { "s" };
    format!(
        "{:?}, {timers} timers, {threads} thread{plural}",
        workload.pattern
    )
}
