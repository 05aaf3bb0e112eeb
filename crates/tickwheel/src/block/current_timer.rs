//! Which timer the free functions use: that of the innermost frame that has one, or else the installed one.

use std::borrow::Cow;

use super::stack::{self, Role};
use crate::driver::{self, Timer};

/// Runs `f` with `timer` as the current one, if there is one.
pub(crate) fn enter<R>(timer: &mut Option<Timer>, f: impl FnOnce() -> R) -> R {
    stack::within(Role::Context, |frame| frame.swap_timer(timer), f)
}

/// Whether the time can be read without looking the timer up. This is inlined into every timeout.
#[inline]
fn is_installed_on_system_clock() -> bool {
    !stack::has_timer() && driver::all_on_system_clock()
}

/// Calls `f` with the current timer, and with whether a block that takes it must pass it inward.
#[inline(never)]
fn find<R>(f: impl FnOnce(Cow<'_, Timer>, bool) -> R) -> R {
    let from_a_frame = stack::with_frames(|frames| {
        let mut timers = frames.iter().filter_map(|frame| frame.timer.as_ref());
        match timers.next_back() {
            Some(timer) => Ok(f(Cow::Borrowed(timer), true)),
            None => Err(f),
        }
    });
    from_a_frame.unwrap_or_else(|f| {
        let installed = driver::installed();
        let must_pass = !installed.engine().is_on_system_clock();
        f(installed, must_pass)
    })
}

/// Calls `f` with the current timer, or with `None` if that is an installed one on the system clock.
#[inline]
pub(crate) fn with<R>(f: impl FnOnce(Option<&Timer>) -> R) -> R {
    if is_installed_on_system_clock() {
        return f(None);
    }
    find(|timer, _| f(Some(&timer)))
}

/// The current timer on this thread's shard, unless it is an installed one on the system clock. That
/// can be chosen later, when something has to wait.
#[inline]
pub(crate) fn unless_installed() -> Option<Timer> {
    if is_installed_on_system_clock() {
        return None;
    }
    find(|timer, must_pass| must_pass.then(|| Timer::localize(timer)))
}

/// The current timer on this thread's shard, and whether a block that takes it must pass it inward.
#[inline]
pub(crate) fn for_scope() -> (Timer, bool) {
    if is_installed_on_system_clock() {
        return (driver::choose_late(), false);
    }
    find(|timer, must_pass| (Timer::localize(timer), must_pass))
}
