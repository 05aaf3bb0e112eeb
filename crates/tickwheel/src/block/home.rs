use std::sync::Arc;

use super::Shared;
use crate::entry::Entry;

/// Where a block keeps its deadline. It moves to the heap only once something else must reach it.
pub(crate) enum Home {
    Inline(Entry),
    Shared(Arc<Shared>),
}

impl Home {
    #[inline]
    pub fn entry(&self) -> &Entry {
        match self {
            Home::Inline(entry) => entry,
            Home::Shared(shared) => &shared.entry,
        }
    }

    pub fn is_due(&self) -> bool {
        match self {
            Home::Inline(entry) => entry.due().is_some(),
            Home::Shared(shared) => shared.due().is_some(),
        }
    }

    pub fn share(&mut self) -> &Arc<Shared> {
        match self {
            Home::Shared(shared) => shared,
            Home::Inline(entry) => {
                *self = Home::Shared(Shared::new(entry.successor(), None));
                self.share()
            }
        }
    }
}
