//! Scores as tables and as a plot.

use std::env::consts::{ARCH, OS};

use lab::plot::{self, Bar, Panel, rounded};

use crate::score::{Figure, Score};
use crate::{count, targets};

/// Bars are cut off at this ratio.
const LONGEST_BAR: f64 = 8.0;

/// Markdown tables of the measured rows, of their targets, and of the counted rows.
pub fn tables(scores: &[Score]) -> String {
    let (counted, measured): (Vec<_>, Vec<_>) =
        scores.iter().partition(|score| score.unit == count::UNIT);
    let mut tables = Vec::from(by_peer("Work", &measured));
    let header = "| Target | Beside | At least | Ratio | Result |\n|---|---|--:|--:|---|";
    tables.push(table(header, targets::results(&measured)));
    tables.extend(by_peer("Work, counted", &counted));
    Vec::from_iter(tables.into_iter().flatten()).join("\n")
}

/// A table of the rows that have a peer, and one of those that have none.
fn by_peer(title: &str, scores: &[&Score]) -> [Option<String>; 2] {
    let rows = |has_peer| {
        let chosen = scores
            .iter()
            .filter(|score| score.best_peer().is_some() == has_peer);
        chosen.map(|score| cells(score)).collect()
    };
    let compared =
        format!("| {title} | tickwheel | Best peer | Ratio | Others |\n|---|--:|---|--:|---|");
    let alone = format!("| {title}, with no peer | tickwheel | Beside |\n|---|--:|---|");
    [table(&compared, rows(true)), table(&alone, rows(false))]
}

/// `None` if there are no rows.
fn table(header: &str, rows: Vec<Vec<String>>) -> Option<String> {
    let lines = rows
        .iter()
        .map(|cells| format!("| {} |\n", cells.join(" | ")));
    (!rows.is_empty()).then(|| format!("{header}\n{}", String::from_iter(lines)))
}

/// A sentence that names this machine's processor, where the system is Linux and reports one.
pub fn machine() -> anyhow::Result<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let mut fields = info.lines().filter_map(|line| line.split_once(':'));
    let model = fields.find(|(key, _)| key.trim() == "model name");
    let processor = model.map_or("an unnamed processor", |(_, name)| name.trim());
    let threads = std::thread::available_parallelism()?;
    Ok(format!(
        "Measured on {processor} ({ARCH}, {OS}). Logical cores: {threads}."
    ))
}

pub fn cells(score: &Score) -> Vec<String> {
    let median = |figure: &Figure| rounded(figure.spread.median);
    let named = |figure: &Figure| format!("{} {}{}", figure.side, median(figure), caveat(figure));
    let ratio = |peer| format!("{}x", rounded(score.ratio(peer)));
    let ours = format!(
        "{} {}{}",
        median(&score.ours),
        score.unit,
        caveat(&score.ours)
    );
    let mut cells = vec![score.name.clone(), ours];
    let best = score.best_peer();
    if let Some(peer) = best {
        cells.extend([named(peer), ratio(peer)]);
    }
    let is_best = |figure: &Figure| best.is_some_and(|best| best.side == figure.side);
    let others = score.others.iter().filter(|figure| !is_best(figure));
    let others = others.map(|figure| {
        if figure.is_a_peer() {
            format!("{}, {}", named(figure), ratio(figure))
        } else {
            named(figure)
        }
    });
    cells.push(Vec::from_iter(others).join("; "));
    cells
}

fn caveat(figure: &Figure) -> &'static str {
    if figure.missed_pace {
        " (missed the pace)"
    } else {
        ""
    }
}

/// The ratios of the rows that are timed in nanoseconds.
pub fn plot(scores: &[Score]) -> anyhow::Result<String> {
    let bar = |score: &Score| {
        let peer = score.best_peer()?;
        let ratio = score.ratio(peer);
        Some(Bar {
            label: score.name.clone(),
            value: ratio,
            note: format!("{}x {}{}", rounded(ratio), peer.side, caveat(&score.ours)),
            stands_out: ratio >= 1.0,
        })
    };
    let timed = scores.iter().filter(|score| score.unit == "ns");
    let panel = Panel {
        heading: format!("The line is 1x, grey is slower, and bars end at {LONGEST_BAR}x"),
        bars: timed.filter_map(bar).collect(),
        most: LONGEST_BAR,
        line: Some(1.0),
    };
    plot::bars("tickwheel's speed over its best peer's", &[panel])
}
