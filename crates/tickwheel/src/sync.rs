//! The primitives that loom replaces under `--cfg tickwheel_loom`.

use std::cell::Cell;

pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

pub(crate) use primitives::*;

#[cfg(not(tickwheel_loom))]
mod primitives {
    use std::sync::atomic::AtomicUsize;

    pub(crate) use parking_lot::Mutex;
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64};

    /// The wheels in a driver; a power of two.
    pub(crate) const SHARDS: usize = 32;

    pub(super) static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);

    macro_rules! per_thread {
        (static $name:ident: $type:ty = $value:expr) => {
            std::thread_local!(static $name: $type = const { $value });
        };
    }
    pub(crate) use per_thread;
}

#[cfg(tickwheel_loom)]
mod primitives {
    use std::sync::atomic::AtomicUsize;

    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64};

    pub(crate) const SHARDS: usize = 2;

    loom::lazy_static! {
        pub(super) static ref THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);
    }

    macro_rules! per_thread {
        (static $name:ident: $type:ty = $value:expr) => {
            loom::thread_local!(static $name: $type = $value);
        };
    }
    pub(crate) use per_thread;

    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

per_thread!(static THREAD_NUMBER: Cell<usize> = Cell::new(0));

/// Counts threads in order of first use, so that a pool's workers get different wheels.
#[inline]
pub(crate) fn thread_number() -> usize {
    THREAD_NUMBER.with(|number| {
        if number.get() == 0 {
            number.set(THREADS_SEEN.fetch_add(1, Relaxed).wrapping_add(1));
        }
        number.get()
    })
}
