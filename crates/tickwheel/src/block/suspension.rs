//! Taking a block's deadline away for a while, and giving back the time that was left.

use std::sync::Arc;
use std::time::Duration;

use super::state::{BlockState, SUSPENDED};
use crate::time::{Instant, Limit, RescheduleError};

/// The guards that took away one and the same deadline.
#[derive(Default)]
pub(super) struct Suspensions {
    round: u64,
    guards: usize,
    left: Option<Duration>,
}

impl BlockState {
    /// Removes the deadline, and returns the number that [`resume`](Self::resume) needs.
    pub fn suspend(self: &Arc<Self>) -> Result<u64, RescheduleError> {
        let mut locked = self.locked.lock();
        let old = self.swap(SUSPENDED)?;
        let current = locked.suspensions.get_or_insert_default();
        if old != SUSPENDED {
            // Read after the swap, or it could be older than the move that set `old`.
            let now = self.timer().now();
            (current.round, current.guards) = (current.round + 1, 0);
            current.left = Instant::finite(old).map(|when| when - now);
        }
        current.guards += 1;
        let round = current.round;
        drop(locked);
        self.moved(false);
        Ok(round)
    }

    pub fn resume(self: &Arc<Self>, round: u64) {
        let mut locked = self.locked.lock();
        let Some(current) = locked.suspensions.as_mut().filter(|it| it.round == round) else {
            return;
        };
        current.guards -= 1;
        // Read under the lock, or it could be from while another guard still held.
        let when = self.deadline_after(Limit::new(current.left));
        if current.guards == 0 && self.swap_if(SUSPENDED, when) {
            drop(locked);
            self.moved(true);
        }
    }
}
