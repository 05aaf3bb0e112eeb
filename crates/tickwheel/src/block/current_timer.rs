//! Which timer the free functions use: that of the innermost frame that has one, or else the installed one.

use std::borrow::Cow;

use super::stack::{self, Frame, Role};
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

/// [`for_scope`], by a search.
#[inline(never)]
fn find() -> (Timer, bool) {
    let innermost = |frames: &[Frame]| frames.iter().rev().find_map(|it| it.timer.clone());
    if let Some(timer) = stack::with_frames(innermost) {
        return (Timer::localize(Cow::Owned(timer)), true);
    }
    let installed = Timer::localize(driver::installed());
    let must_pass = !installed.engine().is_on_system_clock();
    (installed, must_pass)
}

/// The current timer on this thread's shard, unless it is an installed one on the system clock. That
/// can be chosen later, when something has to wait.
#[inline]
pub(crate) fn unless_installed() -> Option<Timer> {
    let (timer, must_pass) = (!is_installed_on_system_clock()).then(find)?;
    must_pass.then_some(timer)
}

/// The current timer on this thread's shard, and whether a block that takes it must pass it inward.
#[inline]
pub(crate) fn for_scope() -> (Timer, bool) {
    if is_installed_on_system_clock() {
        return (driver::choose_late(), false);
    }
    find()
}
