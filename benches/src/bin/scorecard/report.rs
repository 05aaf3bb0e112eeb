//! Scores as tables and as a plot.

use lab::plot::{self, Bar, rounded};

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
    let named = |figure: &Figure| format!("{} {}", figure.side, rounded(figure.spread.median));
    let ratio = |peer| format!("{}x", rounded(score.ratio(peer)));
    let ours = format!("{} {}", rounded(score.ours.spread.median), score.unit);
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

/// The ratios of the rows that are timed in nanoseconds.
pub fn plot(scores: &[Score]) -> anyhow::Result<String> {
    let bar = |score: &Score| {
        let peer = score.best_peer()?;
        let ratio = score.ratio(peer);
        Some(Bar {
            label: score.name.clone(),
            value: ratio,
            note: format!("{}x {}", rounded(ratio), peer.side),
            stands_out: ratio >= 1.0,
        })
    };
    let timed = scores.iter().filter(|score| score.unit == "ns");
    let bars: Vec<Bar> = timed.filter_map(bar).collect();
    let title = "tickwheel's speed over its best peer's (grey: slower; bars end at 8x)";
    plot::bars(title, &bars, LONGEST_BAR, Some((1.0, "1x")))
}
