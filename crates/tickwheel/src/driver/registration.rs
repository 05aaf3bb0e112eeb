//! One waker's place in a wheel.
//!
//! The deadline itself is kept by the *owner*, the future that waits. The wheel holds the owner's
//! waker at `armed_at`, which may be earlier than the deadline: a later move leaves the wheel alone,
//! and the owner arms again when the old time wakes it.
//!
//! A *mover* is whoever makes the deadline earlier, perhaps on another thread. It writes the deadline
//! and then calls [`Registration::hasten`]. The owner reads the deadline again once it has taken the wheel's
//! lock. So if the mover has the lock first, the owner sees the new time; and if it has it second,
//! it finds the owner's key and moves the entry.
//!
//! | `armed_at` | The wheel holds |
//! |---|---|
//! | Zero | Nothing of ours |
//! | A tick | The waker, until a turn reaches that tick |
//! | `NEVER` | The waker, with no time to wake it |

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::task::Waker;

use tickwheel_core::Key;

use super::timer::Timer;
use super::waker_wheel::wake_all;
use crate::sync::{AtomicU64, Relaxed};
use crate::time::NEVER;

/// Its owner keeps the timer, passes the same one to every call, and cancels before dropping it.
pub(crate) struct Registration {
    /// This and `key` are written only under the wheel's lock, or while there can be no mover.
    armed_at: AtomicU64,
    key: AtomicU64,
    /// The identity of the waker that the wheel holds. Only the owner uses it.
    waker: [AtomicUsize; 2],
}

impl Registration {
    #[cfg(not(tickwheel_loom))]
    #[inline]
    pub const fn new() -> Registration {
        Registration {
            armed_at: AtomicU64::new(0),
            key: AtomicU64::new(0),
            waker: [AtomicUsize::new(0), AtomicUsize::new(0)],
        }
    }

    /// Loom's atomics can't be made in a `const fn`.
    #[cfg(tickwheel_loom)]
    pub fn new() -> Registration {
        Registration {
            armed_at: AtomicU64::new(0),
            key: AtomicU64::new(0),
            waker: Default::default(),
        }
    }

    /// Takes over `other`'s place in the wheel. This one must have none, and neither a mover.
    #[inline]
    pub fn take_over(&self, other: &Registration) {
        self.set_place(other.key.load(Relaxed), other.armed_at());
        self.set_waker(other.waker());
        other.set_place(0, 0);
    }

    /// The tick at which the wheel holds the waker.
    #[inline]
    pub fn armed_at(&self) -> u64 {
        self.armed_at.load(Relaxed)
    }

    /// Whether `waker` is sure to be woken by the tick `when`, as things stand.
    #[inline]
    pub fn covers(&self, timer: &Timer, when: u64, waker: &Waker) -> bool {
        let armed_at = self.armed_at();
        // While the wheel holds its clone, no other waker can have the same identity.
        armed_at <= when && timer.engine().still_holds(armed_at) && self.waker() == identity(waker)
    }

    /// Whether a turn is sure to wake `waker` at [`armed_at`](Self::armed_at), and has yet to come.
    #[inline]
    pub fn awaits_turn(&self, timer: &Timer, waker: &Waker) -> bool {
        timer.engine().will_wake_at(self.armed_at()) && self.waker() == identity(waker)
    }

    /// Makes sure that `waker` is woken by the tick that `when` gives.
    #[inline]
    pub fn wait(&self, timer: &Timer, when: impl Fn() -> u64, waker: &Waker) {
        if !self.covers(timer, when(), waker) {
            self.arm(timer, when, waker.clone());
        }
    }

    /// Puts `waker` in the wheel, in place of any other.
    #[inline(never)]
    pub fn arm(&self, timer: &Timer, when: impl Fn() -> u64, waker: Waker) {
        self.set_waker(identity(&waker));
        let mut displaced = None;
        let earliest = timer.shard().arm(|wheel| {
            let when = when().min(NEVER);
            displaced = self.key().and_then(|key| wheel.remove(key));
            let key = wheel.insert((when < NEVER).then_some(when), waker);
            self.set_place(key.to_bits(), when);
            when
        });
        self.request_turn(timer, earliest);
        discard(displaced);
    }

    /// Follows a move to the earlier tick that `when` gives. If that has come, the waiter is woken
    /// here and now, and the result is true.
    ///
    /// If the wheel has no waker of ours, the owner has been woken or has yet to poll, and will arm
    /// for itself.
    #[inline(never)]
    pub fn hasten(&self, timer: &Timer, when: impl Fn() -> u64) -> bool {
        if timer.engine().has_come(when()) {
            self.wake(timer);
            return true;
        }
        let earliest = timer.shard().arm(|wheel| {
            let when = when();
            let is_moved = when < self.armed_at()
                && self
                    .key()
                    .is_some_and(|key| wheel.reschedule(key, when).is_ok());
            if !is_moved {
                return NEVER;
            }
            self.armed_at.store(when, Relaxed);
            when
        });
        self.request_turn(timer, earliest);
        false
    }

    /// Takes the waker out of the wheel, if it is there, and wakes it.
    pub fn wake(&self, timer: &Timer) {
        wake_all(self.remove(timer));
    }

    #[inline]
    fn request_turn(&self, timer: &Timer, earliest: Option<u64>) {
        let Some(when) = earliest else {
            return;
        };
        timer.engine().request_turn(when, &|| {
            if timer.engine().has_come(when) {
                self.wake(timer);
            }
        });
    }

    #[inline]
    pub fn cancel(&self, timer: &Timer) {
        if self.key().is_some() {
            discard(self.remove(timer));
        }
    }

    /// Unlike [`cancel`](Self::cancel) it always takes the lock, so any thread may call it.
    pub fn remove(&self, timer: &Timer) -> Option<Waker> {
        timer.shard().remove(|| {
            let key = self.key();
            self.set_place(0, 0);
            key
        })
    }

    #[inline]
    fn key(&self) -> Option<Key> {
        Key::from_bits(self.key.load(Relaxed))
    }

    #[inline]
    fn set_place(&self, key: u64, armed_at: u64) {
        self.key.store(key, Relaxed);
        self.armed_at.store(armed_at, Relaxed);
    }

    /// The identity of the waker that was armed last.
    #[inline]
    pub fn waker(&self) -> WakerIdentity {
        (self.waker[0].load(Relaxed), self.waker[1].load(Relaxed))
    }

    /// Whether the waker that was armed last [had no data](has_no_data).
    pub fn last_waker_had_no_data(&self) -> bool {
        matches!(self.waker(), (0, 1..))
    }

    /// Makes the next [`wait`](Self::wait) arm again, whatever its waker.
    #[inline]
    pub fn forget_waker(&self) {
        self.set_waker((0, 0));
    }

    #[inline]
    fn set_waker(&self, (data, vtable): WakerIdentity) {
        self.waker[0].store(data, Relaxed);
        self.waker[1].store(vtable, Relaxed);
    }
}

/// Drops a waker. It may be another task's, so a panic in its destructor must not reach the caller.
#[inline]
fn discard(waker: Option<Waker>) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(waker)));
}

/// True for the waker of `now_or_never`, which has no task that would poll again. But some real
/// executors have such a waker too.
#[inline]
pub(crate) fn has_no_data(waker: &Waker) -> bool {
    waker.data().is_null()
}

/// The two addresses that [`Waker::will_wake`] compares.
pub(crate) type WakerIdentity = (usize, usize);

#[inline]
pub(crate) fn identity(waker: &Waker) -> WakerIdentity {
    let vtable = std::ptr::from_ref(waker.vtable());
    (waker.data().addr(), vtable.addr())
}
