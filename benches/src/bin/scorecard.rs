//! Measures tickwheel beside its peers.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Parser;
use comfy_table::{Table, presets};
use lab::contenders::is_ours;
use lab::figures::{self, Row};
use lab::plot::{self, Bar, rounded};

/// Measures tickwheel beside its peers.
#[derive(Parser)]
#[command(name = "scorecard")]
struct Flags {
    /// Run only the rows whose names contain one of these
    rows: Vec<String>,
    /// How often the sides of a row take turns; each figure is the median
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    samples: u8,
    /// Also draw the ratios of the rows that are timed in nanoseconds
    #[arg(long, value_name = "FILE.svg", value_parser = plot::svg_path)]
    plot: Option<PathBuf>,
}

/// Bars are cut off at this ratio.
const LONGEST_BAR: f64 = 8.0;

struct Score {
    row: Row,
    /// By probe.
    medians: Vec<f64>,
    best_peer: Option<usize>,
}

impl Score {
    fn measure(row: Row, samples: u8) -> Score {
        let mut columns = vec![Vec::new(); row.probes.len()];
        for _ in 0..samples {
            for (column, probe) in columns.iter_mut().zip(&row.probes) {
                column.push((probe.measure)());
            }
        }
        let median = |mut column: Vec<f64>| {
            column.sort_by(f64::total_cmp);
            column[column.len() / 2]
        };
        let medians: Vec<f64> = columns.into_iter().map(median).collect();
        let is_peer = |name: &str| !is_ours(name) && !name.starts_with('(');
        let peers = (0..medians.len()).filter(|&probe| is_peer(row.probes[probe].name));
        let best_peer = peers.min_by(|&a, &b| medians[a].total_cmp(&medians[b]));
        Score {
            best_peer,
            row,
            medians,
        }
    }

    fn ratio(&self, peer: usize) -> f64 {
        let (ours, peer) = (self.medians[0], self.medians[peer]);
        if ours == peer { 1.0 } else { peer / ours }
    }

    fn cells(&self) -> Vec<String> {
        let named = |probe: usize| {
            let figure = rounded(self.medians[probe]);
            format!("{} {figure}", self.row.probes[probe].name)
        };
        let ours = format!("{} {}", rounded(self.medians[0]), self.row.unit);
        let mut cells = vec![self.row.name.clone(), ours];
        if let Some(peer) = self.best_peer {
            cells.extend([named(peer), format!("{}x", rounded(self.ratio(peer)))]);
        }
        let others = (1..self.medians.len()).filter(|&probe| Some(probe) != self.best_peer);
        cells.push(others.map(named).collect::<Vec<_>>().join("; "));
        cells
    }

    fn bar(&self) -> Option<Bar> {
        let peer = self.best_peer?;
        let (ratio, name) = (self.ratio(peer), self.row.probes[peer].name);
        Some(Bar {
            label: self.row.name.clone(),
            value: ratio,
            note: format!("{}x {name}", rounded(ratio)),
            stands_out: ratio >= 1.0,
        })
    }
}

fn print_table(header: &[&str], scores: &[Score]) -> std::io::Result<()> {
    if scores.is_empty() {
        return Ok(());
    }
    let mut table = Table::new();
    table
        .load_preset(presets::ASCII_MARKDOWN)
        .set_header(header);
    table.add_rows(scores.iter().map(Score::cells));
    writeln!(std::io::stdout(), "{table}\n")
}

fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let mut rows = figures::all();
    for part in &flags.rows {
        let is_known = rows.iter().any(|row| row.name.contains(part));
        ensure!(is_known, "no row's name contains {part:?}");
    }
    let is_chosen = |row: &Row| flags.rows.iter().any(|part| row.name.contains(part));
    rows.retain(|row| flags.rows.is_empty() || is_chosen(row));
    let measure = |row: Row| {
        eprintln!("{}", row.name);
        let score = Score::measure(row, flags.samples);
        eprintln!("  {}", score.cells()[1..].join("  "));
        score
    };
    let has_peer = |score: &Score| score.best_peer.is_some();
    let (scores, alone): (Vec<_>, Vec<_>) = rows.into_iter().map(measure).partition(has_peer);
    print_table(
        &["Work", "tickwheel", "Best peer", "Ratio", "Others"],
        &scores,
    )?;
    print_table(&["Work, with no peer", "tickwheel", "Beside"], &alone)?;

    if let Some(path) = flags.plot {
        let timed = scores.iter().filter(|score| score.row.unit == "ns");
        let bars: Vec<Bar> = timed.filter_map(Score::bar).collect();
        let title = "tickwheel's speed over its best peer's (grey: slower; bars end at 8x)";
        std::fs::write(
            &path,
            plot::bars(title, &bars, LONGEST_BAR, Some((1.0, "1x")))?,
        )
        .with_context(|| format!("could not write {}", path.display()))?;
    }
    Ok(())
}
