//! The ratios that tickwheel aims for, and whether a run has reached them.

use lab::plot::rounded;

use crate::score::Score;

use Beside::{BestPeer, OurRow, Side};

/// The cost that is divided by ours.
enum Beside {
    BestPeer,
    Side(&'static str),
    /// Our own cost in another row.
    OurRow(&'static str),
}

/// A timed row, what it is compared with, and the least ratio that meets the target.
#[rustfmt::skip]
const TARGETS: &[(&str, Beside, f64)] = &[
    ("Sleep in a select, no adapter: added to each message", BestPeer, 2.0),
    ("Sleep in a select, adapter: added to each message", BestPeer, 1.5),
    (
        "Timeout, adapter: waits once and is cancelled",
        OurRow("Timeout, no adapter: waits once and is cancelled"),
        1.0 / 1.1,
    ),
    ("Timeout, no adapter: body ready at once", BestPeer, 0.9),
    ("Timeout, adapter: body ready at once", BestPeer, 0.9),
    ("Timeout, no adapter: added to a request that is a new task", BestPeer, 1.2),
    ("Timeout, adapter: added to a request that is a new task", BestPeer, 1.2),
    ("Sleep: cancel and arm, 1,000 timers", BestPeer, 1.2),
    ("Sleep: cancel and arm, 100,000 timers", BestPeer, 0.9),
    ("Sleep: move later, 1,000 timers", Side("tokio-idiom"), 0.9),
    ("Move with its clock read: Sleep", Side("tokio-idiom"), 0.9),
    ("Wheel: cancel and arm, 1,000 timers", Side("lazy-heap"), 0.6),
    ("Wheel: cancel and arm, 1,000,000 timers", Side("lazy-heap"), 0.75),
    ("Budget: a cancellation of 100,000 children, for each", Side("tokio-util"), 1.0),
    ("Budget: child() and its budget(), made and dropped", Side("tokio-util"), 0.5),
];

/// The cells of a table row for each target whose figures are among `scores`.
pub fn results(scores: &[&Score]) -> Vec<Vec<String>> {
    let find = |row: &str| scores.iter().find(|score| score.name == row);
    let result = |(row, beside, least): &(&str, Beside, f64)| {
        let score = find(row)?;
        let (name, figure) = match *beside {
            BestPeer => score.best_peer().map(|peer| (&*peer.side, peer))?,
            Side(side) => (side, score.others.iter().find(|other| other.side == side)?),
            OurRow(other) => (other, &find(other)?.ours),
        };
        let ratio = score.ratio(figure);
        let verdict = if ratio >= *least { "met" } else { "missed" };
        let [least, ratio] = [*least, ratio].map(|ratio| format!("{}x", rounded(ratio)));
        Some(vec![
            score.name.clone(),
            name.into(),
            least,
            ratio,
            verdict.into(),
        ])
    };
    TARGETS.iter().filter_map(result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::score::Figure;

    /// Every row of the scorecard, with a cost for our side and 100 for the others.
    fn verdicts(our_cost: fn(&str) -> f64) -> Vec<String> {
        let score = |row: lab::figures::Row| {
            let costs = std::iter::once(our_cost(&row.name)).chain(std::iter::repeat(100.0));
            let figures = row.probes.iter().zip(costs).map(|(probe, cost)| Figure {
                side: probe.name.into(),
                spread: lab::Spread::of([cost]),
                missed_pace: false,
            });
            Score::new(&row.name, row.units[0], figures)
        };
        let scores = Vec::from_iter(lab::figures::all().into_iter().map(score));
        let results = results(&Vec::from_iter(&scores));
        results.iter().map(|cells| cells[4].clone()).collect()
    }

    #[test]
    fn every_target_names_a_row_and_a_side_and_can_be_met_or_missed() {
        assert_eq!(verdicts(|_| 50.0), ["met"; TARGETS.len()]);
        let slow = |row: &str| {
            if row.contains("no adapter") {
                200.0
            } else {
                221.0
            }
        };
        assert_eq!(verdicts(slow), ["missed"; TARGETS.len()]);
    }
}
