//! Making a rig's timer the one that the free functions find.

use std::cell::RefCell;
use std::sync::Once;

use tickwheel::Timer;
use tickwheel::driver::{Lookup, install_lookup};

thread_local! {
    /// A model's threads all run on its test's one real thread, so they share this.
    static TIMER: RefCell<Option<Timer>> = const { RefCell::new(None) };
}

struct RigLookup;

impl Lookup for RigLookup {
    fn timer(&self) -> Option<Timer> {
        TIMER.with_borrow(Clone::clone)
    }

    fn is_on_system_clock(&self) -> bool {
        true
    }
}

/// Takes the timer away again, as it mustn't outlive its execution.
pub struct Installed;

pub fn install(timer: &Timer) -> Installed {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| install_lookup(RigLookup));
    TIMER.set(Some(timer.clone()));
    Installed
}

impl Drop for Installed {
    fn drop(&mut self) {
        drop(TIMER.take());
    }
}
