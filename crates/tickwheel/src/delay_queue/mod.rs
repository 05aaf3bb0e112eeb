//! A queue of values that expire: a wheel of its own, and one sleep for its earliest deadline.

mod collection;
mod order;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use tickwheel_core::{Key, StaleKey, Wheel};

use self::order::{Entry, Front, Rank};
use crate::driver::Timer;
use crate::sleep::Sleep;
use crate::time::{Instant, IntoDeadline, NEVER, ticks};

/// Values with deadlines that can be moved or cancelled by key, and a `Stream` of those that expire,
/// in order of deadline. Equal deadlines come in the order they were set. When it is empty it waits;
/// [`until_empty`](Self::until_empty) is a stream that ends.
///
/// Its memory follows the values that it holds, apart from what was [reserved](Self::reserve).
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
    wheel: Wheel<Entry<T>>,
    /// The earliest entries, in exact order.
    front: Front,
    /// A tick that the clock is known to have reached, so that a run of values shares one reading.
    reached: u64,
    /// No later than any deadline, while a task waits.
    sleep: Sleep,
    /// Counts the deadlines that the queue has been given.
    deadlines_set: u64,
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
            front: Front::default(),
            reached: 0,
            sleep: Sleep::until(NEVER, Some(timer.local())),
            deadlines_set: 0,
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
        self.deadlines_set += 1;
        let (when, number) = (ticks(when), self.deadlines_set);
        let entry = Entry {
            when,
            number,
            value,
        };
        let key = self.wheel.insert((when < NEVER).then_some(when), entry);
        self.wake_by(when);
        key
    }

    /// Moves a value's deadline, or removes it with `None`, in O(1).
    #[doc(alias = "reset_at")]
    #[inline]
    pub fn reschedule(&mut self, key: Key, when: impl IntoDeadline) -> Result<(), StaleKey> {
        let when = ticks(when);
        let entry = self.wheel.get_mut(key).ok_or(StaleKey)?;
        self.deadlines_set += 1;
        (entry.when, entry.number) = (when, self.deadlines_set);
        self.wheel.reschedule(key, (when < NEVER).then_some(when))?;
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
        let entry = self.wheel.remove(key).ok_or(StaleKey)?;
        self.front.trim(&self.wheel);
        Ok(entry.value)
    }

    /// Drops the values for which `keep` returns false. It sees them in no particular order.
    ///
    /// ```
    /// let mut sessions = tickwheel::DelayQueue::new();
    /// let (ours, theirs) = (sessions.insert(None, "ours"), sessions.insert(None, "theirs"));
    /// sessions.retain(|_key, owner| *owner == "ours");
    /// assert!(sessions.contains(ours) && !sessions.contains(theirs));
    /// ```
    pub fn retain(&mut self, mut keep: impl FnMut(Key, &mut T) -> bool) {
        for key in Vec::from_iter(self.iter().map(|(key, _)| key)) {
            if self.get_mut(key).is_some_and(|value| !keep(key, value)) {
                let _ = self.remove(key);
            }
        }
    }

    /// A value's deadline; `None` if it has none.
    pub fn when(&self, key: Key) -> Result<Option<Instant>, StaleKey> {
        Ok(Instant::finite(self.wheel.get(key).ok_or(StaleKey)?.when))
    }

    /// A value; `None` if the key is stale.
    pub fn get(&self, key: Key) -> Option<&T> {
        Some(&self.wheel.get(key)?.value)
    }

    /// A value, to change; `None` if the key is stale.
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        Some(&mut self.wheel.get_mut(key)?.value)
    }

    /// Whether the key's value is still in the queue.
    pub fn contains(&self, key: Key) -> bool {
        self.wheel.contains(key)
    }

    /// Every key and value, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.wheel.iter().map(|(key, entry)| (key, &entry.value))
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
        // `Wheel::clear` would keep the memory.
        self.retain(|_, _| false);
    }

    /// Makes room for `additional` more values, and keeps it until [`shrink_to_fit`](Self::shrink_to_fit).
    pub fn reserve(&mut self, additional: usize) {
        self.wheel.reserve(additional);
    }

    /// Gives back spare memory. Keys stay valid.
    pub fn shrink_to_fit(&mut self) {
        self.front.shrink_to_fit(&self.wheel);
        self.wheel.shrink_to_fit();
    }

    /// The key and deadline of the value that expires next, in amortised O(log n). `None` if no value
    /// has a deadline.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let mut cache = tickwheel::DelayQueue::new();
    /// cache.insert(Duration::from_secs(60), "fresh");
    /// cache.insert(Duration::from_secs(5), "stale");
    /// let (next, _when) = cache.peek().unwrap();
    /// assert_eq!(cache.remove(next), Ok("stale"));
    /// ```
    pub fn peek(&mut self) -> Option<(Key, Instant)> {
        let (key, rank) = self.first_by(NEVER)?;
        Some((key, Instant::from_nanos(rank.when)))
    }

    /// A stream of the values as they expire, which ends when the queue is or becomes empty. A value
    /// with no deadline keeps it waiting.
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::StreamExt;
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let mut retries = tickwheel::DelayQueue::new();
    /// retries.insert(Duration::from_secs(2), 'b');
    /// retries.insert(Duration::from_secs(1), 'a');
    /// let order: String = retries.until_empty().map(|it| it.value).collect().await;
    /// assert_eq!(order, "ab");
    /// # });
    /// ```
    pub fn until_empty(&mut self) -> UntilEmpty<'_, T> {
        UntilEmpty(self)
    }

    /// Takes the next value that has expired, or arranges a wake for when there is one.
    pub fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Expired<T>> {
        // Once it waits, only its timer says that a deadline has come, and not a reading of the clock.
        if self.sleep.is_waiting() {
            ready!(self.sleep.poll_deadline(cx.waker()));
        }
        loop {
            let due = self.first_by(self.reached).or_else(|| {
                self.reached = self.reached.max(self.sleep.now().as_nanos());
                self.first_by(self.reached)
            });
            if let Some((key, rank)) = due {
                return self.poll_take(key, rank, cx);
            }
            let first = self.front.next_wake();
            let next_wake = first.into_iter().chain(self.wheel.next_wake()).min();
            self.sleep.reschedule(next_wake.map(Instant::from_nanos));
            ready!(self.sleep.poll_deadline(cx.waker()));
        }
    }

    fn poll_take(&mut self, key: Key, rank: Rank, cx: &mut Context<'_>) -> Poll<Expired<T>> {
        self.sleep.disarm();
        ready!(self.sleep.poll_report(cx.waker()));
        self.front.pop();
        let value = self.remove(key).expect("the first rank is current");
        Poll::Ready(Expired {
            key,
            when: Instant::from_nanos(rank.when),
            value,
        })
    }

    fn first_by(&mut self, limit: u64) -> Option<(Key, Rank)> {
        self.front.first_by(&mut self.wheel, limit)
    }

    #[inline]
    fn after(&self, limit: Option<Duration>) -> Option<Instant> {
        limit.map(|limit| self.sleep.now() + limit)
    }

    #[inline]
    fn wake_by(&mut self, when: u64) {
        if when < ticks(self.sleep.when()) {
            self.sleep.reschedule(Instant::from_nanos(when));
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

/// The stream from [`DelayQueue::until_empty`].
#[must_use = "streams do nothing unless they are polled"]
pub struct UntilEmpty<'a, T>(&'a mut DelayQueue<T>);

impl<T> Stream for UntilEmpty<'_, T> {
    type Item = Expired<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Expired<T>>> {
        if self.0.is_empty() {
            return Poll::Ready(None);
        }
        self.0.poll_expired(cx).map(Some)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.0.len()))
    }
}

impl<T> FusedStream for UntilEmpty<'_, T> {
    fn is_terminated(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> fmt::Debug for UntilEmpty<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UntilEmpty").field(&self.0).finish()
    }
}
