//! A row's figures, and how they compare.

use std::time::{Duration, Instant};

use lab::Spread;
use lab::contenders::is_ours;
use lab::figures::Row;
use serde::{Deserialize, Serialize};

/// By default, a row whose sides take longer than this together is sampled only once.
const LONG_SAMPLE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct Score {
    pub name: String,
    pub unit: String,
    pub ours: Figure,
    pub others: Vec<Figure>,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub side: String,
    #[serde(flatten)]
    pub spread: Spread,
    pub missed_pace: bool,
}

impl Figure {
    pub fn is_a_peer(&self) -> bool {
        !is_ours(&self.side) && !self.side.starts_with('(')
    }
}

impl Score {
    /// The first figure is ours.
    pub fn new(name: &str, unit: &str, mut figures: impl Iterator<Item = Figure>) -> Score {
        Score {
            name: name.into(),
            unit: unit.into(),
            ours: figures.next().expect("a row has our side"),
            others: figures.collect(),
        }
    }

    /// A score for each of the row's units.
    ///
    /// The sides take turns, so that a change in the machine's speed falls on them all.
    pub fn measure(row: &Row, samples: Option<u8>) -> Vec<Score> {
        row.adapter.select();
        let mut columns = vec![Vec::new(); row.probes.len()];
        let start = Instant::now();
        for sample in 0..samples.unwrap_or(3) {
            if sample == 1 && samples.is_none() && start.elapsed() > LONG_SAMPLE {
                break;
            }
            for (column, probe) in columns.iter_mut().zip(&row.probes) {
                column.push((probe.measure)());
            }
        }
        // This fails if a row with no adapter has installed one along the way.
        row.adapter.select();

        let score = |(index, unit): (usize, &&str)| {
            let sides = row.probes.iter().zip(&columns);
            let figures = sides.map(|(probe, column)| Figure {
                side: probe.name.into(),
                spread: Spread::of(column.iter().map(|sample| sample[index])),
                missed_pace: probe.missed_pace.get(),
            });
            Score::new(&row.name, unit, figures)
        };
        row.units.iter().enumerate().map(score).collect()
    }

    pub fn best_peer(&self) -> Option<&Figure> {
        let peers = self.others.iter().filter(|figure| figure.is_a_peer());
        peers.min_by(|a, b| a.spread.median.total_cmp(&b.spread.median))
    }

    /// The peer's cost over ours.
    pub fn ratio(&self, peer: &Figure) -> f64 {
        let (ours, peer) = (self.ours.spread.median, peer.spread.median);
        if ours == peer { 1.0 } else { peer / ours }
    }
}
