use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use tickwheel_core::{Key, StaleKey, Wheel};

use crate::into_deadline::ticks;
use crate::{Instant, IntoDeadline, Sleep, Timer};

/// Values with deadlines that can be moved or cancelled by key, and a `Stream` of those that expire,
/// in deadline order. When it is empty it waits; it never ends.
///
/// ```
/// use std::time::Duration;
/// use futures::StreamExt;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let minute = Duration::from_secs(60);
/// let mut sessions = tickwheel::DelayQueue::new();
/// let busy = sessions.insert(minute, "busy");
/// let quiet = sessions.insert(2 * minute, "quiet");
/// sessions.reschedule_in(busy, 3 * minute).unwrap();
///
/// assert_eq!(sessions.next().await.unwrap().value, "quiet");
/// assert!(sessions.remove(quiet).is_err());
/// assert_eq!(sessions.remove(busy), Ok("busy"));
/// # });
/// ```
///
/// # Cancel safety
///
/// A value leaves the queue only in the poll that returns it.
pub struct DelayQueue<T> {
    wheel: Wheel<T>,
    /// No later than any deadline in the wheel, while a task waits.
    sleep: Sleep,
}

/// A value that has left a [`DelayQueue`] because its deadline came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expired<T> {
    /// The key that it had, now stale.
    pub key: Key,
    /// Its deadline, as last set.
    pub when: Instant,
    /// What was inserted.
    pub value: T,
}

impl<T> DelayQueue<T> {
    /// An empty queue on the current timer. [`Timer::delay_queue`] names another.
    pub fn new() -> Self {
        Self::on(&Timer::current())
    }

    /// An empty queue on the current timer, with room for `n` values.
    pub fn with_capacity(n: usize) -> Self {
        let mut queue = Self::new();
        queue.reserve(n);
        queue
    }

    pub(crate) fn on(timer: &Timer) -> Self {
        DelayQueue {
            wheel: Wheel::new(),
            sleep: timer.sleep_until(None),
        }
    }

    /// Adds a value that expires `limit` from now. With `None` it stays until it is rescheduled.
    #[inline]
    pub fn insert(&mut self, limit: impl Into<Option<Duration>>, value: T) -> Key {
        self.insert_at(self.after(limit.into()), value)
    }

    /// Adds a value that expires at `when`.
    #[inline]
    pub fn insert_at(&mut self, when: impl IntoDeadline, value: T) -> Key {
        let when = Instant::finite(ticks(when));
        let key = self.wheel.insert(when.map(Instant::as_nanos), value);
        self.wake_by(when);
        key
    }

    /// Moves a value's deadline, or removes it with `None`, in O(1).
    #[doc(alias = "reset_at")]
    #[inline]
    pub fn reschedule(&mut self, key: Key, when: impl IntoDeadline) -> Result<(), StaleKey> {
        let when = Instant::finite(ticks(when));
        self.wheel.reschedule(key, when.map(Instant::as_nanos))?;
        self.wake_by(when);
        Ok(())
    }

    /// [`reschedule`](Self::reschedule) to `limit` from now.
    #[doc(alias = "reset")]
    #[inline]
    pub fn reschedule_in(
        &mut self,
        key: Key,
        limit: impl Into<Option<Duration>>,
    ) -> Result<(), StaleKey> {
        self.reschedule(key, self.after(limit.into()))
    }

    /// Takes a value out before it expires.
    #[inline]
    pub fn remove(&mut self, key: Key) -> Result<T, StaleKey> {
        self.wheel.remove(key).ok_or(StaleKey)
    }

    /// A value's deadline; `None` if it has none.
    pub fn when(&self, key: Key) -> Result<Option<Instant>, StaleKey> {
        Ok(self.wheel.when(key)?.map(Instant::from_nanos))
    }

    /// A value; `None` if the key is stale.
    pub fn get(&self, key: Key) -> Option<&T> {
        self.wheel.get(key)
    }

    /// A value, to change; `None` if the key is stale.
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.wheel.get_mut(key)
    }

    /// Whether the key's value is still in the queue.
    pub fn contains(&self, key: Key) -> bool {
        self.wheel.contains(key)
    }

    /// Every key and value, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.wheel.iter()
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.wheel.len()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.wheel.is_empty()
    }

    /// Drops every value.
    pub fn clear(&mut self) {
        self.wheel.clear();
    }

    /// Makes room for `additional` more values.
    pub fn reserve(&mut self, additional: usize) {
        self.wheel.reserve(additional);
    }

    /// Gives back spare memory. Keys stay valid.
    pub fn shrink_to_fit(&mut self) {
        self.wheel.shrink_to_fit();
    }

    /// Takes the next value that has expired, or arranges a wake for when there is one.
    pub fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Expired<T>> {
        loop {
            // The wheel remembers the last time given, so a run of values shares one clock read.
            let found = self.wheel.pop_expired(0).or_else(|| {
                let now = self.sleep.timer().now();
                self.wheel.pop_expired(now.as_nanos())
            });
            if let Some(expired) = found {
                return Poll::Ready(Expired {
                    key: expired.key,
                    when: Instant::from_nanos(expired.when),
                    value: expired.value,
                });
            }
            let next_wake = self.wheel.next_wake();
            self.sleep.reschedule(next_wake.map(Instant::from_nanos));
            ready!(Pin::new(&mut self.sleep).poll(cx));
        }
    }

    #[inline]
    fn after(&self, limit: Option<Duration>) -> Option<Instant> {
        limit.map(|limit| self.sleep.timer().now() + limit)
    }

    #[inline]
    fn wake_by(&mut self, when: Option<Instant>) {
        if ticks(when) < ticks(self.sleep.when()) {
            self.sleep.reschedule(when);
        }
    }
}

impl<T> Default for DelayQueue<T> {
    fn default() -> Self {
        Self::new()
    }
}

// Values are never pinned.
impl<T> Unpin for DelayQueue<T> {}

impl<T> Stream for DelayQueue<T> {
    type Item = Expired<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Expired<T>>> {
        self.get_mut().poll_expired(cx).map(Some)
    }
}

impl<T> FusedStream for DelayQueue<T> {
    fn is_terminated(&self) -> bool {
        false
    }
}

impl<T> fmt::Debug for DelayQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DelayQueue")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
