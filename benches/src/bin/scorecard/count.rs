//! Counts a row's instructions for each operation, in a child process that runs under callgrind.

use std::fs;
use std::io::Write;

use anyhow::{Context, ensure};
use lab::suites::{self, Count, CountedSide};
use lab::{Adapter, Spread, callgrind};

use crate::score::{Figure, Score};

pub const UNIT: &str = "instructions";

/// A row that can be counted.
pub struct CountedRow {
    pub name: String,
    adapter: Adapter,
    pub count: Count,
}

pub fn rows() -> Vec<CountedRow> {
    let counted = |suite: suites::Suite| {
        Some(CountedRow {
            count: suite.count?,
            name: suite.name,
            adapter: suite.adapter,
        })
    };
    suites::headline().into_iter().filter_map(counted).collect()
}

impl CountedRow {
    fn baseline_and_sides(&self) -> impl Iterator<Item = &CountedSide> {
        self.count.baseline.iter().chain(&self.count.sides)
    }

    /// The child's part: makes a profile of each side, and prints how many operations each one holds.
    pub fn run_sides(&self) -> anyhow::Result<()> {
        self.adapter.select();
        let run = |side: &CountedSide| callgrind::profile(&mut (side.prepare)());
        let operations = Vec::from_iter(self.baseline_and_sides().map(run));
        // This fails if a row with no adapter has installed one along the way.
        self.adapter.select();
        Ok(writeln!(std::io::stdout(), "{operations:?}")?)
    }

    /// The parent's part. `flags` make the child choose this row and its sides. Each side's profile
    /// is left in a folder beside the program, for `callgrind_annotate`.
    pub fn score(&self, flags: &[String]) -> anyhow::Result<Score> {
        let program = std::env::current_exe()?;
        let folder = program
            .with_file_name("callgrind")
            .join(file_name(&self.name));
        let make = || tempfile::tempdir_in(fs::create_dir_all(&folder).map(|()| &folder)?);
        let scratch = make().with_context(|| format!("could not write to {}", folder.display()))?;
        let prefix = scratch.path().join("profile");

        let mut child = callgrind::command(&program, &prefix);
        let output = child.args(flags).arg("--under-callgrind").output()?;
        let status = output.status;
        ensure!(status.success(), "{:?} failed: {status}", self.name);
        let operations: Vec<f64> = serde_json::from_slice(&output.stdout)?;

        let mut counts = Vec::new();
        for (index, side) in self.baseline_and_sides().enumerate() {
            let profile = callgrind::profile_path(&prefix, index);
            let copy = folder.join(file_name(side.name) + ".out");
            counts.push(callgrind::read_and_keep(&profile, &copy)? as f64 / operations[index]);
        }
        let baseline = match self.count.baseline {
            Some(_) => counts.remove(0),
            None => 0.0,
        };
        let figure = |(side, count): (&CountedSide, f64)| Figure {
            side: side.name.into(),
            spread: Spread::of([count - baseline]),
            missed_pace: false,
        };
        let figures = self.count.sides.iter().zip(counts).map(figure);
        Ok(Score::new(&self.name, UNIT, figures))
    }
}

/// `name` in lower case, with hyphens between its words and no other punctuation.
fn file_name(name: &str) -> String {
    let name = name.to_lowercase().replace(',', "");
    let words = name.split(|letter: char| !letter.is_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("-")
}
