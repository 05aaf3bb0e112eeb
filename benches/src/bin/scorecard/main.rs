//! Measures tickwheel beside its peers.

mod count;
mod flags;
mod report;
mod score;
mod targets;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use clap::Parser;
use lab::callgrind;

use count::CountedRow;
use flags::Flags;
use score::Score;

fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    if flags.under_callgrind {
        return flags.counted_rows()?[0].run_sides();
    }
    if flags.list {
        return list(&flags);
    }

    let mut stdout = std::io::stdout();
    let scores = if flags.count {
        count(&flags, &flags.counted_rows()?)?
    } else if flags.publish {
        let counted = flags.published_counts()?;
        writeln!(stdout, "{}\n", report::machine()?)?;
        // The counts come first, so that a failure of valgrind doesn't cost the long run.
        let mut scores = if callgrind::is_installed() {
            count(&flags, &counted)?
        } else {
            eprintln!("warning: valgrind isn't installed, so no instructions are counted");
            Vec::new()
        };
        scores.extend(measure(&flags)?);
        scores
    } else {
        measure(&flags)?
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

fn list(flags: &Flags) -> anyhow::Result<()> {
    let names = if flags.count {
        Vec::from_iter(flags.counted_rows()?.into_iter().map(|row| row.name))
    } else {
        Vec::from_iter(flags.measured_rows()?.into_iter().map(|row| row.name))
    };
    Ok(writeln!(std::io::stdout(), "{}", names.join("\n"))?)
}

fn count(flags: &Flags, rows: &[CountedRow]) -> anyhow::Result<Vec<Score>> {
    ensure!(
        callgrind::is_installed(),
        "counting instructions needs valgrind, which isn't installed"
    );
    let names = rows.iter().map(|row| &row.name);
    with_progress(names.zip(rows), |row| {
        Ok(vec![row.score(&flags.for_child(&row.name))?])
    })
}

fn measure(flags: &Flags) -> anyhow::Result<Vec<Score>> {
    match &flags.measured_rows()?[..] {
        [row] => Ok(Score::measure(row, flags.samples)),
        rows => {
            let names = rows.iter().map(|row| &row.name);
            with_progress(names.zip(rows), |row| {
                measure_in_a_new_process(flags, &row.name)
            })
        }
    }
}

/// `install()` can't be undone, and some peers leave a thread running. In a process of its own,
/// a row meets neither.
fn measure_in_a_new_process(flags: &Flags, row: &str) -> anyhow::Result<Vec<Score>> {
    let output = Command::new(std::env::current_exe()?)
        .args(flags.for_child(row))
        .arg("--json")
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "{row:?} failed: {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Scores each row in turn. Prints its name, and then its figures and how long they took.
fn with_progress<'a, R>(
    rows: impl Iterator<Item = (&'a String, R)>,
    score: impl Fn(R) -> anyhow::Result<Vec<Score>>,
) -> anyhow::Result<Vec<Score>> {
    let mut scores = Vec::new();
    for (name, row) in rows {
        eprintln!("{name}");
        let start = Instant::now();
        for score in score(row)? {
            let figures = report::cells(&score)[1..].join("  ");
            eprintln!("  {figures}  [{:.0?}]", start.elapsed());
            scores.push(score);
        }
    }
    Ok(scores)
}
