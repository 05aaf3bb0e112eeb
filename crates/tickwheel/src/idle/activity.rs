//! The handle on an idle scope's window.

use std::time::Duration;

use crate::block::stack;
use crate::deadline::Deadline;
use crate::time::Limit;

/// The handle that keeps an [idle scope](crate::Idle::scope) alive. It works from any thread.
#[derive(Clone, Debug)]
pub struct Activity(pub(super) Deadline);

impl Activity {
    /// Starts the idle window again. After the scope has ended it does nothing.
    ///
    /// Inside its own block it only sets a flag, and the window starts when the block next waits or
    /// passes a [`checkpoint`](crate::checkpoint). From elsewhere it reads the clock.
    #[inline]
    pub fn touch(&self) {
        let block = &self.0.0;
        let Some(window) = block.window() else {
            return;
        };
        if stack::is_inside(block) {
            window.note_touch();
        } else {
            window.restart(block.timer());
        }
        block.moved(false);
    }

    /// Keeps the idle window from running until the guard is dropped, as while a request is in flight.
    /// When the last guard goes, a whole window starts. The total and cancellations still act.
    ///
    /// ```
    /// use std::{future::pending, time::Duration};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let (start, second) = (tickwheel::now(), Duration::from_secs(1));
    /// let connection = tickwheel::idle(5 * second).scope(async |activity| {
    ///     let request = activity.busy();
    ///     tickwheel::sleep(60 * second).await;
    ///     drop(request);
    ///     pending::<()>().await
    /// });
    /// assert_eq!(connection.await.unwrap_err().when(), start + 65 * second);
    /// # });
    /// ```
    pub fn busy(&self) -> Busy {
        let block = &self.0.0;
        if let Some(window) = block.window() {
            window.begin_busy();
            block.moved(false);
        }
        Busy(self.0.clone())
    }

    /// Changes the idle window, also the one that is running: it still counts from the last touch.
    /// `None` removes it. If there was none, a whole one starts now.
    ///
    /// ```
    /// use std::{future::pending, time::Duration};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let session = tickwheel::idle(Duration::from_secs(5)).scope(async |activity| {
    ///     activity.set_window(Duration::from_secs(90)); // what the peer asked for
    ///     pending::<()>().await
    /// });
    /// assert_eq!(session.await.unwrap_err().to_string(), "no activity for 90s");
    /// # });
    /// ```
    pub fn set_window(&self, window: impl Into<Option<Duration>>) {
        let block = &self.0.0;
        if let Some(current) = block.window() {
            current.set_limit(block.timer(), Limit::new(window));
            block.moved(true);
        }
    }

    /// The handle on the scope's total. It counts as [expired](Deadline::expired) whichever limit
    /// ended the scope.
    pub fn deadline(&self) -> &Deadline {
        &self.0
    }
}

/// The guard from [`Activity::busy`]. It can be sent to any task or thread.
#[derive(Debug)]
#[must_use = "the idle window runs again as soon as this is dropped"]
pub struct Busy(Deadline);

impl Drop for Busy {
    fn drop(&mut self) {
        let block = &self.0.0;
        if block.window().is_some_and(|it| it.end_busy(block.timer())) {
            block.moved(true);
        }
    }
}
