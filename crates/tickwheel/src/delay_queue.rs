use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use tickwheel_core::{Key, StaleKey, Wheel};

use crate::block::{Backlog, stack};
use crate::driver::Timer;
use crate::sleep::Sleep;
use crate::time::{Instant, IntoDeadline, NEVER, ticks};

/// Values with deadlines that can be moved or cancelled by key, and a `Stream` of those that expire,
/// in order of deadline. Equal deadlines come in the order they were set. When it is empty it waits;
/// [`until_empty`](Self::until_empty) is a stream that ends.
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
    /// The earliest deadlines, which the wheel has given up so that they can be put in exact order.
    /// Their entries stay in it, disarmed. A turn whose entry has since moved or left is skipped.
    front: BinaryHeap<Reverse<Turn>>,
    /// A tick that the clock is known to have reached, so that a run of values shares one reading.
    reached: u64,
    /// No later than any deadline, while a task waits.
    sleep: Sleep,
    backlog: Backlog,
}

struct Entry<T> {
    when: u64,
    /// Counts the deadlines that the queue has been given.
    number: u64,
    value: T,
}

/// An entry's place in the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    when: u64,
    number: u64,
    key_bits: u64,
}

impl Turn {
    /// `None` if the entry has been moved, or has left.
    fn key<T>(&self, wheel: &Wheel<Entry<T>>) -> Option<Key> {
        let stands = |key: &Key| wheel.get(*key).is_some_and(|it| it.number == self.number);
        Key::from_bits(self.key_bits).filter(stands)
    }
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
        Self::on(&stack::timer())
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
            front: BinaryHeap::new(),
            reached: 0,
            sleep: Sleep::new(NEVER, timer.local()),
            backlog: Backlog::default(),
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
        let (when, number) = (ticks(when), self.backlog.number_deadline());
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
        (entry.when, entry.number) = (when, self.backlog.number_deadline());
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
        Ok(self.wheel.remove(key).ok_or(StaleKey)?.value)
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
        self.front.clear();
        self.wheel.clear();
    }

    /// Makes room for `additional` more values.
    pub fn reserve(&mut self, additional: usize) {
        self.wheel.reserve(additional);
    }

    /// Gives back spare memory. Keys stay valid.
    pub fn shrink_to_fit(&mut self) {
        self.drop_skipped_turns();
        self.front.shrink_to_fit();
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
        let (key, turn) = self.first_by(NEVER)?;
        Some((key, Instant::from_nanos(turn.when)))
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
        loop {
            let due = self.first_by(self.reached).or_else(|| {
                self.reached = self.reached.max(self.sleep.timer().now().as_nanos());
                self.first_by(self.reached)
            });
            if let Some((key, turn)) = due {
                return self.poll_take(key, turn, cx);
            }
            let first = self.front.peek().map(|Reverse(turn)| turn.when);
            let next_wake = first.into_iter().chain(self.wheel.next_wake()).min();
            self.sleep.reschedule(next_wake.map(Instant::from_nanos));
            if self.sleep.poll_deadline(cx.waker()).is_pending() {
                self.backlog.wait();
                return Poll::Pending;
            }
        }
    }

    fn poll_take(&mut self, key: Key, turn: Turn, cx: &mut Context<'_>) -> Poll<Expired<T>> {
        self.sleep.disarm();
        let timer = self.sleep.timer();
        ready!((self.backlog).poll_take(turn.when, turn.number, timer, cx.waker()));
        self.front.pop();
        let entry = self.wheel.remove(key).expect("the first turn stands");
        Poll::Ready(Expired {
            key,
            when: Instant::from_nanos(turn.when),
            value: entry.value,
        })
    }

    /// Brings the first of all turns to the top of `front`, unless it is after the tick `limit`.
    fn first_by(&mut self, limit: u64) -> Option<(Key, Turn)> {
        loop {
            let first = self.first_in_front().filter(|(_, turn)| turn.when <= limit);
            let limit = first.map_or(limit, |(_, turn)| turn.when);
            // The wheel may yet hold an earlier or an equal deadline.
            let Some(next) = self.wheel.next_wake().filter(|&next| next <= limit) else {
                return first;
            };
            let mut unbounded = usize::MAX;
            if let Ok(Some(key)) = self.wheel.disarm_expired_within(next, &mut unbounded) {
                self.bring_to_front(key);
            }
        }
    }

    fn first_in_front(&mut self) -> Option<(Key, Turn)> {
        loop {
            let Reverse(turn) = *self.front.peek()?;
            if let Some(key) = turn.key(&self.wheel) {
                return Some((key, turn));
            }
            self.front.pop();
        }
    }

    fn bring_to_front(&mut self, key: Key) {
        if self.front.len() > 2 * self.wheel.len() {
            self.drop_skipped_turns();
        }
        let turn = self.wheel.get(key).map(|entry| Turn {
            when: entry.when,
            number: entry.number,
            key_bits: key.to_bits(),
        });
        self.front.extend(turn.map(Reverse));
    }

    fn drop_skipped_turns(&mut self) {
        (self.front).retain(|Reverse(turn)| turn.key(&self.wheel).is_some());
    }

    #[inline]
    fn after(&self, limit: Option<Duration>) -> Option<Instant> {
        limit.map(|limit| self.sleep.timer().now() + limit)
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
        match self.0.is_empty() {
            true => Poll::Ready(None),
            false => self.0.poll_expired(cx).map(Some),
        }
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
