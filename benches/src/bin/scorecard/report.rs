//! Scores as tables and as a plot.

use lab::plot::{self, Bar, Panel, rounded};

use crate::score::{Figure, Score};

/// Bars are cut off at this ratio.
const LONGEST_BAR: f64 = 8.0;

/// A Markdown table of the rows that have a peer, and one of those that have none.
pub fn tables(scores: &[Score]) -> String {
    let (compared, alone): (Vec<_>, Vec<_>) =
        scores.iter().partition(|score| score.best_peer().is_some());
    let table = |header: &str, scores: Vec<&Score>| {
        let rows = scores
            .iter()
            .map(|score| format!("| {} |\n", cells(score).join(" | ")));
        (!scores.is_empty()).then(|| header.to_owned() + &String::from_iter(rows))
    };
    let tables = [
        table(
            "| Work | tickwheel | Best peer | Ratio | Others |\n|---|--:|---|--:|---|\n",
            compared,
        ),
        table(
            "| Work, with no peer | tickwheel | Beside |\n|---|--:|---|\n",
            alone,
        ),
    ];
    Vec::from_iter(tables.into_iter().flatten()).join("\n")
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
