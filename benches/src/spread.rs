use std::fmt;

use serde::{Deserialize, Serialize};

use crate::plot::rounded;

/// The median and the extremes of some samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// The middle sample; of an even number, the mean of the two in the middle.
    pub median: f64,
    /// The least.
    pub least: f64,
    /// The greatest.
    pub most: f64,
}

impl Spread {
    /// # Panics
    ///
    /// If there are no samples.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Spread {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        Spread {
            median: f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2]),
            least: samples[0],
            most: samples[samples.len() - 1],
        }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&rounded(self.median))?;
        if self.least < self.most {
            write!(f, " ({} to {})", rounded(self.least), rounded(self.most))?;
        }
        Ok(())
    }
}
