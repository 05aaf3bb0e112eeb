//! One deadline, and its place in a wheel.
//!
//! Who may touch what:
//!
//! - The *owner*, the future that waits, calls `poll` and `disarm`.
//! - Anyone may change `when`. After making it earlier they must call `refile`.
//! - `key` and `armed_at` are written only under the wheel's lock.
//!
//! The wheel holds the owner's waker at `armed_at`, which may be earlier than `when`: a later move
//! leaves the wheel alone, and the owner arms again when the old time wakes it.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Poll, Waker};
use std::time::Duration;

use tickwheel_core::Key;

use crate::instant::NEVER;
use crate::into_deadline::ticks;
use crate::sync::{Acquire, AtomicU64, Relaxed};
use crate::{Instant, IntoDeadline, Timer};

/// A deadline about to be set.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub when: u64,
    /// The clock has just shown that `when` is far off.
    pub far: bool,
}

impl Target {
    #[inline]
    pub fn at(when: impl IntoDeadline) -> Target {
        let when = ticks(when);
        Target { when, far: false }
    }

    #[inline]
    pub fn after(timer: &Timer, limit: Option<Duration>) -> Target {
        Target {
            when: ticks(limit.map(|limit| timer.now() + limit)),
            far: Target::is_far(limit),
        }
    }

    /// Whether a limit is taken not to have run out by the poll that follows its start.
    #[inline]
    pub fn is_far(limit: Option<Duration>) -> bool {
        limit.is_some_and(|limit| limit.as_secs() >= 1)
    }
}

/// Its owner keeps the timer, and passes the same one to every call.
#[repr(C)] // what a later move touches comes first, to share a cache line
pub(crate) struct Entry {
    /// Lets the next poll skip the clock. A hint: the wheel wakes the owner either way.
    far: AtomicBool,
    /// Whether a `Sleep` has been ready. It is here, where it takes no room.
    pub done: bool,
    pub when: AtomicU64,
    /// Zero when the wheel holds nothing of ours, and `NEVER` when it holds just the waker.
    armed_at: AtomicU64,
    key: AtomicU64,
    /// The addresses in the waker that the wheel holds. Only the owner uses them.
    waker: [AtomicUsize; 2],
}

impl Entry {
    #[inline]
    pub fn new(target: Target) -> Entry {
        Entry {
            far: AtomicBool::new(target.far),
            done: false,
            when: AtomicU64::new(target.when),
            armed_at: AtomicU64::new(0),
            key: AtomicU64::new(0),
            waker: [AtomicUsize::new(0), AtomicUsize::new(0)],
        }
    }

    /// A copy that takes over the place in the wheel. `self` must not be polled or disarmed again.
    pub fn successor(&self) -> Entry {
        Entry {
            far: AtomicBool::new(self.far.load(Relaxed)),
            done: self.done,
            when: AtomicU64::new(self.when.load(Relaxed)),
            armed_at: AtomicU64::new(self.armed_at.load(Relaxed)),
            key: AtomicU64::new(self.key.load(Relaxed)),
            waker: self.stored_waker().map(AtomicUsize::new),
        }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        Instant::finite(self.when.load(Acquire))
    }

    #[inline]
    pub fn set_far(&self, far: bool) {
        self.far.store(far, Relaxed);
    }

    /// Moves the deadline of an entry that no one else can reach.
    #[inline]
    pub fn set(&mut self, timer: &Timer, target: Target) {
        self.when.store(target.when, Relaxed);
        self.set_far(target.far);
        if target.when < self.armed_at.load(Relaxed) {
            self.refile(timer);
        }
    }

    /// Returns the deadline if it has come, and otherwise makes sure that `waker` is woken by then.
    #[inline]
    pub fn poll(&self, timer: &Timer, waker: &Waker) -> Poll<u64> {
        let engine = timer.engine();
        let when = self.when.load(Acquire);
        let reached = engine.reached();
        // The hint can be wrong only if the driver is overdue, and then a wake is on its way.
        let is_ahead = when >= NEVER || (self.take_far() && timer.0.is_visited_by(when));
        if when <= reached || (!is_ahead && when <= engine.now().as_nanos()) {
            return Poll::Ready(when);
        }
        let armed_at = self.armed_at.load(Relaxed);
        let is_armed = reached < armed_at && armed_at <= when && !engine.is_retired();
        // While the wheel holds its clone, no other waker can have the same addresses.
        if !is_armed || self.stored_waker() != addresses(waker) {
            self.arm(timer, waker);
        }
        Poll::Pending
    }

    #[inline]
    fn take_far(&self) -> bool {
        let far = self.far.load(Relaxed);
        self.set_far(false);
        far
    }

    #[inline]
    fn stored_waker(&self) -> [usize; 2] {
        self.waker.each_ref().map(|address| address.load(Relaxed))
    }

    #[inline]
    fn key(&self) -> Option<Key> {
        Key::from_bits(self.key.load(Relaxed))
    }

    fn arm(&self, timer: &Timer, waker: &Waker) {
        let waker = waker.clone();
        for (stored, address) in self.waker.iter().zip(addresses(&waker)) {
            stored.store(address, Relaxed);
        }
        timer.0.change(|wheel| {
            // Read again under the lock: an earlier move that this misses will find the key.
            let when = self.when.load(Relaxed).min(NEVER);
            let displaced = self.key().and_then(|key| wheel.remove(key));
            let key = wheel.insert((when < NEVER).then_some(when), waker);
            self.key.store(key.to_bits(), Relaxed);
            self.armed_at.store(when, Relaxed);
            (when, displaced)
        });
    }

    /// Brings the wheel's time forward to `when`. If the wheel has no waker of ours, the owner has
    /// been woken or has yet to poll, and will arm for itself.
    pub fn refile(&self, timer: &Timer) {
        timer.0.change(|wheel| {
            let when = self.when.load(Relaxed);
            let is_earlier = when < self.armed_at.load(Relaxed);
            if is_earlier && (self.key()).is_some_and(|key| wheel.reschedule(key, when).is_ok()) {
                self.armed_at.store(when, Relaxed);
                return (when, None);
            }
            (NEVER, None)
        });
    }

    #[inline]
    pub fn disarm(&self, timer: &Timer) {
        if let Some(key) = self.key() {
            self.remove(timer, key);
        }
    }

    fn remove(&self, timer: &Timer, key: Key) {
        timer.0.change(|wheel| {
            self.key.store(0, Relaxed);
            self.armed_at.store(0, Relaxed);
            (NEVER, wheel.remove(key))
        });
    }
}

#[inline]
fn addresses(waker: &Waker) -> [usize; 2] {
    let vtable = std::ptr::from_ref(waker.vtable());
    [waker.data().addr(), vtable.addr()]
}
