//! The command line, and the rows and sides that it chooses.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::Parser;
use lab::figures::{self, Row};
use lab::plot;

use crate::count::{self, CountedRow};

/// Measures tickwheel beside its peers.
#[derive(Parser)]
#[command(name = "scorecard")]
pub struct Flags {
    /// Run only the rows whose names contain one of these; a whole name picks that row alone
    rows: Vec<String>,
    /// Print the names of the rows, and run none
    #[arg(long)]
    pub list: bool,
    /// Include the slow rows that are left out by default
    #[arg(long)]
    all: bool,
    /// Count the instructions of the single-threaded rows with valgrind, and time nothing. The
    /// profiles are left in the folder `callgrind`, beside this program
    #[arg(long, conflicts_with_all = ["samples", "plot"])]
    pub count: bool,
    /// Print everything that docs/benchmarks.md shows: the processor's name, the usual tables, and the
    /// counts if valgrind is installed
    #[arg(long, conflicts_with_all = ["count", "json"])]
    pub publish: bool,
    /// How often the sides of a row take turns; each figure is the median [default: 3, or 1 for a row
    /// whose first sample takes over 5 s]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    pub samples: Option<u8>,
    /// Run only the sides with these names beside ours; `--beside none` runs ours alone
    #[arg(long, value_delimiter = ',', value_name = "SIDES")]
    beside: Vec<String>,
    /// Print JSON, with the least and the greatest sample, in place of the tables
    #[arg(long)]
    pub json: bool,
    /// Also draw the ratios of the rows that are timed in nanoseconds
    #[arg(long, value_name = "FILE.svg", value_parser = plot::svg_path)]
    pub plot: Option<PathBuf>,
    /// Given to the child process of a count
    #[arg(long, hide = true)]
    pub under_callgrind: bool,
}

impl Flags {
    pub fn measured_rows(&self) -> anyhow::Result<Vec<Row>> {
        let mut rows = self.choose(figures::all(), "row", |row| (&row.name, row.is_extra))?;
        for row in &mut rows {
            self.keep_chosen_sides(&mut row.probes, |probe| probe.name);
        }
        Ok(rows)
    }

    pub fn counted_rows(&self) -> anyhow::Result<Vec<CountedRow>> {
        let mut rows = self.choose(count::rows(), "counted row", |row| {
            (&row.name, row.count.is_extra)
        })?;
        for row in &mut rows {
            self.keep_chosen_sides(&mut row.count.sides, |side| side.name);
        }
        Ok(rows)
    }

    /// The counted rows among those that are measured.
    pub fn published_counts(&self) -> anyhow::Result<Vec<CountedRow>> {
        let (measured, mut rows) = (self.measured_rows()?, count::rows());
        rows.retain(|row| self.all || !row.count.is_extra);
        rows.retain(|row| measured.iter().any(|other| other.name == row.name));
        for row in &mut rows {
            self.keep_chosen_sides(&mut row.count.sides, |side| side.name);
        }
        Ok(rows)
    }

    /// The flags that make a child process run this one row, with the same sides.
    pub fn for_child(&self, row: &str) -> Vec<String> {
        let mut flags = vec![row.to_owned(), "--all".into()];
        flags.extend(self.samples.map(|samples| format!("--samples={samples}")));
        flags.extend(self.beside.iter().map(|side| format!("--beside={side}")));
        flags
    }

    /// `describe` gives a row's name, and whether it needs `--all`.
    fn choose<R>(
        &self,
        mut rows: Vec<R>,
        kind: &str,
        describe: fn(&R) -> (&str, bool),
    ) -> anyhow::Result<Vec<R>> {
        let name = |row: &R| describe(row).0.to_owned();
        let is_allowed = |row: &R| self.all || !describe(row).1;
        let mut chosen = Vec::new();
        for part in &self.rows {
            let is_whole = rows.iter().any(|row| name(row) == *part);
            let picks = |row: &&R| name(row) == *part || (!is_whole && name(row).contains(part));
            let picked = Vec::from_iter(rows.iter().filter(picks));
            ensure!(!picked.is_empty(), "no {kind}'s name contains {part:?}");
            if !picked.iter().any(|row| is_allowed(row)) {
                bail!("{part:?} picks only slow rows, which need --all");
            }
            chosen.extend(picked.into_iter().map(name));
        }
        rows.retain(|row| is_allowed(row) && (self.rows.is_empty() || chosen.contains(&name(row))));
        Ok(rows)
    }

    /// The first side is ours, and is always kept.
    fn keep_chosen_sides<S>(&self, sides: &mut Vec<S>, name: fn(&S) -> &str) {
        if !self.beside.is_empty() {
            let mut others = sides.split_off(1);
            others.retain(|side| self.beside.iter().any(|chosen| chosen == name(side)));
            sides.extend(others);
        }
    }
}
