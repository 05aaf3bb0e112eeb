//! Which timer the free functions use outside any block.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::background;
use crate::Timer;

static DEFAULT: OnceLock<Timer> = OnceLock::new();
static LOOKUPS: OnceLock<Box<Lookup>> = OnceLock::new();

/// A list that only grows, so that reading it takes no lock.
struct Lookup {
    find: fn() -> Option<Timer>,
    next: OnceLock<Box<Lookup>>,
}

/// Makes `timer` the process's default, in place of the background one. The first call wins.
pub fn install(timer: Timer) {
    DEFAULT.get_or_init(|| timer);
}

/// Adds a way to find the timer of the runtime that the calling thread is in.
///
/// Lookups are asked in the order they were added, before the default. Each call adds one, so an
/// adapter guards it with a [`Once`](std::sync::Once).
pub fn install_contextual(find: fn() -> Option<Timer>) {
    let next = OnceLock::new();
    let mut lookup = Box::new(Lookup { find, next });
    let mut link = &LOOKUPS;
    while let Err(refused) = link.set(lookup) {
        lookup = refused;
        link = link.get().map_or(link, |taken| &taken.next);
    }
}

#[inline]
pub(crate) fn installed() -> Cow<'static, Timer> {
    let mut link = &LOOKUPS;
    while let Some(lookup) = link.get() {
        if let Some(timer) = (lookup.find)() {
            return Cow::Owned(timer);
        }
        link = &lookup.next;
    }
    Cow::Borrowed(DEFAULT.get().unwrap_or_else(|| background()))
}
