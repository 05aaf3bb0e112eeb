use core::fmt;
use core::time::Duration;

use tickwheel_core::Key;

use crate::into_deadline::tick;
use crate::queue::AnyQueue;
use crate::state::held_slot_is_gone;
use crate::ticks::unless_never;
use crate::{IntoDeadline, RescheduleError};

/// The live handle on a [scope](crate::Timer::scope)'s deadline. Any task or interrupt may use it.
///
/// The scope's slot, which records how the block ended, is in use until every handle is dropped.
pub struct Deadline {
    pub(crate) queue: &'static dyn AnyQueue,
    pub(crate) key: Key,
}

impl Deadline {
    /// The deadline in ticks, as last set, or `None` if there is none.
    pub fn when(&self) -> Option<u64> {
        unless_never(self.status().0)
    }

    /// Moves the deadline to a tick, or removes it, in O(1).
    ///
    /// `Ok` means that the old deadline won't expire, even if its time has come. It fails only
    /// once the block has ended, so never while the body is being polled.
    #[doc(alias = "reset")]
    #[inline]
    pub fn reschedule(&self, when: impl IntoDeadline) -> Result<(), RescheduleError> {
        self.queue.reschedule(self.key, tick(when))
    }

    /// [Reschedules](Self::reschedule) to `limit` from now.
    #[inline]
    pub fn reschedule_in(&self, limit: impl Into<Option<Duration>>) -> Result<(), RescheduleError> {
        self.reschedule(self.queue.after(limit.into()))
    }

    /// Whether this deadline ended its block. It doesn't read the clock, and never changes back.
    pub fn expired(&self) -> bool {
        self.status().1 == Some(RescheduleError::Expired)
    }

    fn status(&self) -> (u64, Option<RescheduleError>) {
        let status = self.queue.status(self.key);
        status.unwrap_or_else(|| held_slot_is_gone())
    }
}

impl Clone for Deadline {
    fn clone(&self) -> Self {
        self.queue.add_holder(self.key);
        Self { ..*self }
    }
}

impl Drop for Deadline {
    #[inline]
    fn drop(&mut self) {
        self.queue.remove_holder(self.key);
    }
}

impl fmt::Debug for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (when, ended) = self.status();
        f.debug_struct("Deadline")
            .field("when", &unless_never(when))
            .field("ended", &ended)
            .finish()
    }
}
