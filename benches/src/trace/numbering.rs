//! Checks that a trace's rows make sense in order, and gives their ids the numbers that contenders use.
//!
//! Once a timer has gone, its id is forgotten and its number is used again. So the reader and a
//! contender hold as many timers as the program did, although each request may have had an id of its
//! own. It also means that an id that was never armed can't be told from one that has expired.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{bail, ensure};
use indicatif::HumanCount;
use tickwheel_core::{Key, Wheel};

use super::rows::{Row, quoted};
use super::{Event, MOST_MICROS};
use crate::contenders::interface::Action;
use crate::workload::MOST_TIMERS;

/// How long after its deadline a timer keeps its number, so that a contender has time to fire it.
pub(super) const KEPT_MICROS: u64 = 1_000_000;

#[derive(Default)]
pub(super) struct Numbering {
    /// The latest timer in `taken` for each id.
    keys: HashMap<Rc<[u8]>, Key>,
    /// The number and the id of each timer, under its deadline.
    taken: Wheel<(u32, Rc<[u8]>)>,
    free: Vec<u32>,
    /// The times of the first row and of the latest, as they were written.
    times: Option<(u64, u64)>,
}

impl Numbering {
    /// How many numbers have been needed.
    pub fn timers(&self) -> usize {
        self.taken.len() + self.free.len()
    }

    /// What a row does. `None` if it cancels a timer that isn't armed.
    pub fn event(&mut self, row: Row<'_>) -> anyhow::Result<Option<Event>> {
        let time = self.advance_to(row.time)?;
        ensure!(row.limit <= MOST_MICROS, "limit_us is over 365 days");
        let deadline = time + row.limit;

        let known = self.keys.get(row.id).copied();
        let armed = known.filter(|&key| self.taken.when(key).ok().flatten() > Some(time));
        let id = || quoted(row.id);
        let (action, timer) = match (row.action, armed) {
            (Action::Arm, Some(_)) => {
                bail!("{} is armed already: move it, or cancel it first", id())
            }
            (Action::Cancel, _) => {
                self.keys.remove(row.id);
                let Some((timer, _)) = armed.and_then(|key| self.taken.remove(key)) else {
                    return Ok(None);
                };
                self.free.push(timer);
                (Action::Cancel, timer)
            }
            (_, Some(key)) => {
                self.taken.reschedule(key, deadline)?;
                (Action::Move, self.taken.get(key).expect("a live key").0)
            }
            (_, None) => (Action::Arm, self.arm(row.id, deadline)?),
        };
        Ok(Some(Event {
            time,
            limit: row.limit,
            timer,
            action,
        }))
    }

    /// Forgets the timers that expired a while ago. Returns the time since the first row.
    fn advance_to(&mut self, written: u64) -> anyhow::Result<u64> {
        let (first, latest) = self.times.unwrap_or((written, written));
        ensure!(
            written >= latest,
            "time_us goes back from {latest} to {written}: sort the rows by time"
        );
        self.times = Some((first, written));
        let time = written - first;
        ensure!(
            time <= MOST_MICROS,
            "time_us is over 365 days after the first row's"
        );
        if let Some(long_ago) = time.checked_sub(KEPT_MICROS) {
            while let Some(expired) = self.taken.pop_expired(long_ago) {
                let (timer, id) = expired.value;
                self.free.push(timer);
                // The id may have been armed again since, as another timer.
                if self
                    .keys
                    .get(&id)
                    .is_some_and(|&key| !self.taken.contains(key))
                {
                    self.keys.remove(&id);
                }
            }
        }
        Ok(time)
    }

    fn arm(&mut self, id: &[u8], deadline: u64) -> anyhow::Result<u32> {
        let timer = self.free.pop().unwrap_or(self.taken.len() as u32);
        let most = HumanCount(MOST_TIMERS as u64);
        ensure!(
            self.taken.len() < MOST_TIMERS,
            "the limit is {most} timers at once"
        );
        let id = Rc::<[u8]>::from(id);
        let key = self.taken.insert(deadline, (timer, id.clone()));
        self.keys.insert(id, key);
        Ok(timer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ids_of_recent_timers_are_kept() {
        let mut numbering = Numbering::default();
        for request in 0..10_000_u64 {
            let row = Row {
                time: request * KEPT_MICROS / 100,
                action: Action::Arm,
                id: &request.to_le_bytes(),
                limit: KEPT_MICROS,
            };
            numbering.event(row).unwrap();
        }
        assert_eq!((numbering.keys.len(), numbering.timers()), (200, 200));
    }
}
