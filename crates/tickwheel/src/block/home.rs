use std::sync::Arc;

use super::Shared;
use crate::entry::{Entry, Target};
use crate::{Instant, Timer};

/// Where a block keeps its deadline. It moves to the heap only once something else must reach it.
pub(crate) enum Home {
    Fixed { timer: Timer, when: u64 },
    Shared(Arc<Shared>),
}

impl Home {
    #[inline]
    pub fn timer(&self) -> &Timer {
        match self {
            Home::Fixed { timer, .. } => timer,
            Home::Shared(shared) => &shared.timer,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Home::Fixed { when, .. } => Instant::finite(*when),
            Home::Shared(shared) => shared.entry.deadline(),
        }
    }

    pub fn is_due(&self) -> bool {
        match self {
            Home::Fixed { timer, when } => timer.engine().has_come(*when),
            Home::Shared(shared) => shared.due().is_some(),
        }
    }

    /// Only for a block that is being polled: it has yet to arm the new entry.
    pub fn share(&mut self) -> &Arc<Shared> {
        match self {
            Home::Shared(shared) => shared,
            Home::Fixed { timer, when } => {
                let entry = Entry::new(Target::at(Instant::finite(*when)));
                *self = Home::Shared(Shared::new(timer.clone(), entry, None));
                self.share()
            }
        }
    }
}
