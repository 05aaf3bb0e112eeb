use std::fmt;
use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use fastrand::Rng;

/// What becomes of armed timers, as shares or as counts. Only the proportions matter.
///
/// It is parsed from text such as `later=70,earlier=10,cancel=15,expire=5`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Mix {
    /// Moves to a later time: in a pattern, one window from now.
    pub later: u64,
    /// Moves to an earlier time: in a pattern, by up to half of the time that is left.
    pub earlier: u64,
    /// Cancellations. A pattern arms the timer again at once.
    pub cancel: u64,
    /// Expiries. A pattern leaves the timer alone until it has fired, and then arms it again.
    pub expire: u64,
}

pub(crate) enum Fate {
    Later,
    Earlier,
    Cancel,
    Expire,
}

impl Mix {
    /// The sum of the four.
    pub fn total(&self) -> u64 {
        self.later + self.earlier + self.cancel + self.expire
    }

    /// The four in whole percent, in the order of the fields.
    pub fn percentages(&self) -> [u64; 4] {
        let total = self.total().max(1);
        let shares = [self.later, self.earlier, self.cancel, self.expire];
        shares.map(|share| (100 * share + total / 2) / total)
    }

    pub(crate) fn add(&mut self, other: Mix) {
        self.later += other.later;
        self.earlier += other.earlier;
        self.cancel += other.cancel;
        self.expire += other.expire;
    }

    #[inline]
    pub(crate) fn draw(&self, rng: &mut Rng) -> Fate {
        let drawn = rng.u64(..self.total());
        if drawn < self.later {
            Fate::Later
        } else if drawn < self.later + self.earlier {
            Fate::Earlier
        } else if drawn < self.later + self.earlier + self.cancel {
            Fate::Cancel
        } else {
            Fate::Expire
        }
    }
}

impl FromStr for Mix {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Mix> {
        const NAMES: [&str; 4] = ["later", "earlier", "cancel", "expire"];
        let mut shares = [None; 4];
        for part in text.split(',') {
            let Some((name, share)) = part.split_once('=') else {
                bail!("{part:?} has no name: write later=70,earlier=10,cancel=15,expire=5");
            };
            let (name, share) = (name.trim(), share.trim());
            let index = NAMES.iter().position(|&known| known == name);
            let index =
                index.with_context(|| format!("{name:?} is not one of {}", NAMES.join(", ")))?;
            let Ok(share) = share.parse::<u32>() else {
                bail!(
                    "the share {share:?} is not a whole number from 0 to {}",
                    u32::MAX
                );
            };
            ensure!(
                shares[index].replace(share).is_none(),
                "{name} is given twice"
            );
        }
        let [later, earlier, cancel, expire] = shares.map(|share| share.unwrap_or(0).into());
        let mix = Mix {
            later,
            earlier,
            cancel,
            expire,
        };
        ensure!(mix.total() > 0, "at least one share must be more than zero");
        Ok(mix)
    }
}

impl fmt::Display for Mix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "later={},earlier={},", self.later, self.earlier)?;
        write!(f, "cancel={},expire={}", self.cancel, self.expire)
    }
}
