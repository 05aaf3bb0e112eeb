//! Measures tickwheel beside its peers.

mod report;
mod score;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use clap::Parser;
use lab::figures::{self, Row};
use lab::plot;

use score::Score;

/// Measures tickwheel beside its peers.
#[derive(Parser)]
#[command(name = "scorecard")]
struct Flags {
    /// Run only the rows whose names contain one of these; a whole name picks that row alone
    rows: Vec<String>,
    /// Print the names of the rows, and run none
    #[arg(long)]
    list: bool,
    /// How often the sides of a row take turns; each figure is the median [default: 3, or 1 for a row
    /// whose first sample takes over 5 s]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    samples: Option<u8>,
    /// Run only the sides with these names beside ours; `--beside none` is for a profiler
    #[arg(long, value_delimiter = ',', value_name = "SIDES")]
    beside: Vec<String>,
    /// Print JSON, with the least and the greatest sample, in place of the tables
    #[arg(long)]
    json: bool,
    /// Also draw the ratios of the rows that are timed in nanoseconds
    #[arg(long, value_name = "FILE.svg", value_parser = plot::svg_path)]
    plot: Option<PathBuf>,
}

fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let rows = flags.chosen_rows()?;
    let mut stdout = std::io::stdout();
    if flags.list {
        for row in &rows {
            writeln!(stdout, "{}", row.name)?;
        }
        return Ok(());
    }

    let scores = match &rows[..] {
        [row] => vec![Score::measure(row, flags.samples)],
        _ => rows
            .iter()
            .map(|row| flags.measure_in_a_new_process(row))
            .collect::<Result<_, _>>()?,
    };
    if flags.json {
        writeln!(stdout, "{}", serde_json::to_string_pretty(&scores)?)?;
    } else {
        write!(stdout, "{}", report::tables(&scores))?;
    }
    if let Some(path) = flags.plot {
        std::fs::write(&path, report::plot(&scores)?)
            .with_context(|| format!("could not write {}", path.display()))?;
    }
    Ok(())
}

impl Flags {
    fn chosen_rows(&self) -> anyhow::Result<Vec<Row>> {
        let mut rows = figures::all();
        let mut chosen = Vec::new();
        for part in &self.rows {
            let is_whole = rows.iter().any(|row| row.name == *part);
            let names = rows.iter().map(|row| &row.name);
            let picks = |name: &&String| *name == part || (!is_whole && name.contains(part));
            let picked = Vec::from_iter(names.filter(picks).cloned());
            ensure!(!picked.is_empty(), "no row's name contains {part:?}");
            chosen.extend(picked);
        }
        rows.retain(|row| self.rows.is_empty() || chosen.contains(&row.name));

        if !self.beside.is_empty() {
            for row in &mut rows {
                let mut others = row.probes.split_off(1);
                others.retain(|probe| self.beside.iter().any(|name| name == probe.name));
                row.probes.extend(others);
            }
        }
        Ok(rows)
    }

    /// `install()` can't be undone, and some peers leave a thread running. In a process of its own,
    /// a row meets neither.
    fn measure_in_a_new_process(&self, row: &Row) -> anyhow::Result<Score> {
        eprintln!("{}", row.name);
        let start = Instant::now();
        let output = Command::new(std::env::current_exe()?)
            .args([&row.name, "--json"])
            .args(self.samples.map(|samples| format!("--samples={samples}")))
            .args(self.beside.iter().map(|side| format!("--beside={side}")))
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(
            output.status.success(),
            "{:?} failed: {}",
            row.name,
            output.status
        );
        let [score]: [Score; 1] = serde_json::from_slice(&output.stdout)?;
        let figures = report::cells(&score)[1..].join("  ");
        eprintln!("  {figures}  [{:.0?}]", start.elapsed());
        Ok(score)
    }
}
