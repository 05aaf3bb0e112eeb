//! The primitives that loom replaces under `--cfg tickwheel_loom`.

use std::cell::Cell;

pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

pub(crate) use primitives::*;

pub(crate) const HAS_THREADS: bool =
    cfg!(any(not(target_family = "wasm"), target_feature = "atomics"));

#[cfg(not(tickwheel_loom))]
mod primitives {
    use std::sync::atomic::AtomicUsize;

    #[cfg(any(not(target_family = "wasm"), target_feature = "atomics"))]
    pub(crate) use parking_lot::Condvar;
    pub(crate) use parking_lot::Mutex;
    pub(crate) use std::sync::OnceLock;
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64};

    /// The wheels in a driver that any thread may use; a power of two.
    pub(crate) const SHARDS: usize = if super::HAS_THREADS { 32 } else { 1 };

    /// With one thread, a wait could never end. parking_lot would panic too, but not say why.
    #[cfg(all(target_family = "wasm", not(target_feature = "atomics")))]
    pub(crate) struct Condvar;

    #[cfg(all(target_family = "wasm", not(target_feature = "atomics")))]
    impl Condvar {
        pub fn new() -> Self {
            Self
        }

        pub fn notify_all(&self) {}

        pub fn wait_while<T>(
            &self,
            value: &mut parking_lot::MutexGuard<'_, T>,
            waits: impl Fn(&mut T) -> bool,
        ) {
            assert!(
                !waits(value),
                "`ManualClock::block_on` has no deadline to jump to, \
                 and this target has no other thread that could wake its future"
            );
        }
    }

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
    use std::ops::{Deref, DerefMut};
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

    pub(crate) const SHARDS: usize = 2;

    loom::lazy_static! {
        pub(super) static ref THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);
        static ref MODEL_CLOCK: loom::sync::atomic::AtomicU64 = 0.into();
    }

    /// Raises what stands in for the system clock, and returns what it read before. Like a real
    /// clock it is never stale, as a load could be, and orders no other memory.
    pub(crate) fn advance_model_clock(nanos: u64) -> u64 {
        MODEL_CLOCK.fetch_max(nanos, Relaxed)
    }

    macro_rules! per_thread {
        (static $name:ident: $type:ty = $value:expr) => {
            loom::thread_local!(static $name: $type = $value);
        };
    }
    pub(crate) use per_thread;

    /// Loom remembers only an atomic's last access, so it never moves a thread's "load, then store"
    /// ahead of another's load. A write to a shadow, which orders nothing, makes loads conflict.
    macro_rules! shadowed {
        ($name:ident, $value:ty) => {
            pub(crate) struct $name {
                value: loom::sync::atomic::$name,
                shadow: loom::sync::atomic::AtomicBool,
            }

            impl $name {
                pub fn new(value: $value) -> Self {
                    let (value, shadow) = (value.into(), false.into());
                    Self { value, shadow }
                }

                pub fn load(&self, order: Ordering) -> $value {
                    self.shadow.swap(false, Relaxed);
                    self.value.load(order)
                }
            }

            impl Deref for $name {
                type Target = loom::sync::atomic::$name;

                fn deref(&self) -> &Self::Target {
                    &self.value
                }
            }
        };
    }
    shadowed!(AtomicBool, bool);
    shadowed!(AtomicU64, u64);

    /// Loom's locks, in the shape of parking_lot's.
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> Guard<'_, T> {
            Guard(Some(self.0.lock().unwrap()))
        }
    }

    /// Empty only while a `Condvar` waits.
    pub(crate) struct Guard<'a, T>(Option<loom::sync::MutexGuard<'a, T>>);

    impl<T> Deref for Guard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.0.as_ref().unwrap()
        }
    }

    impl<T> DerefMut for Guard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.0.as_mut().unwrap()
        }
    }

    pub(crate) struct Condvar(loom::sync::Condvar);

    impl Condvar {
        pub fn new() -> Self {
            Self(loom::sync::Condvar::new())
        }

        pub fn notify_all(&self) {
            self.0.notify_all();
        }

        pub fn wait_while<T>(&self, guard: &mut Guard<'_, T>, waits: impl Fn(&mut T) -> bool) {
            while waits(guard) {
                guard.0 = guard.0.take().map(|held| self.0.wait(held).unwrap());
            }
        }
    }

    /// Loom has none. The flag lets a reader miss a value that it isn't ordered after.
    pub(crate) struct OnceLock<T> {
        value: std::sync::OnceLock<T>,
        is_set: AtomicBool,
    }

    impl<T> OnceLock<T> {
        pub fn new() -> Self {
            let (value, is_set) = (std::sync::OnceLock::new(), AtomicBool::new(false));
            Self { value, is_set }
        }

        pub fn get(&self) -> Option<&T> {
            self.is_set.load(Acquire).then(|| self.value.get())?
        }

        pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &T {
            let value = self.value.get_or_init(init);
            self.is_set.store(true, Release);
            value
        }
    }
}

per_thread!(static THREAD_NUMBER: Cell<usize> = Cell::new(0));

/// Counts threads in order of first use, so that a pool's workers get different wheels.
#[inline]
pub(crate) fn thread_number() -> usize {
    let read = |number: &Cell<usize>| {
        if number.get() == 0 {
            number.set(THREADS_SEEN.fetch_add(1, Relaxed).wrapping_add(1));
        }
        number.get()
    };
    // It has no destructor, so this can't fail; but `with` isn't inlined.
    THREAD_NUMBER.try_with(read).unwrap_or(0)
}
