//! Which timer the free functions use outside any block.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::append_only::AppendOnly;
use super::background;
use super::timer::Timer;
use crate::sync::thread_number;

static DEFAULT: OnceLock<Timer> = OnceLock::new();
static LOOKUPS: AppendOnly<Box<dyn Lookup>> = AppendOnly::new();

/// True while every timer that [`installed`] could give is on the system clock.
static ALL_ON_SYSTEM_CLOCK: AtomicBool = AtomicBool::new(true);

/// False until a default, a lookup or a local driver is installed. Most programs never do that.
static IS_ANY_INSTALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The timers of this thread's [`local`](crate::driver::local) drivers. The last is current.
    static LOCALS: RefCell<Vec<Timer>> = const { RefCell::new(Vec::new()) };
    /// Whether there are any. Having no destructor, this is quicker to read.
    static HAS_LOCAL: Cell<bool> = const { Cell::new(false) };
}

/// Finds the timer of the runtime that the calling thread is in, for [`install_lookup`].
pub trait Lookup: Send + Sync + 'static {
    /// That timer; `None` if the thread is in no runtime of this kind.
    fn timer(&self) -> Option<Timer>;

    /// Whether every timer that it will ever give is on the [`SystemClock`](crate::driver::SystemClock).
    /// Then a timeout needn't look for its timer until its body waits. It is asked once.
    fn is_on_system_clock(&self) -> bool {
        false
    }

    /// A shortcut, for a lookup that can tell without making a handle: true only if
    /// [`timer`](Self::timer) would now give a timer of the same driver as this one.
    fn would_give(&self, _timer: &Timer) -> bool {
        false
    }
}

impl Timer {
    /// The timer that works on any executor. Its one thread starts when something first waits.
    ///
    /// If the system refuses to start that thread, the poll panics, and the next one tries again.
    /// The thread doesn't survive `fork`.
    #[inline]
    pub fn background() -> Timer {
        background::TIMERS[thread_number() & (background::TIMERS.len() - 1)].clone()
    }
}

/// Makes `timer` the process's default, in place of the background one. The first call wins;
/// [`try_install`] says whether this one did.
pub fn install(timer: Timer) {
    let _ = try_install(timer);
}

/// [`install`], which hands `timer` back if the process already has a default.
///
/// ```
/// use tickwheel::{ManualClock, driver};
///
/// assert!(driver::try_install(ManualClock::new().timer()).is_ok());
/// assert!(driver::try_install(ManualClock::new().timer()).is_err());
/// ```
pub fn try_install(timer: Timer) -> Result<(), Timer> {
    let is_on_system_clock = timer.engine().is_on_system_clock();
    DEFAULT.set(timer)?;
    note_installation(is_on_system_clock);
    Ok(())
}

/// Adds a way to find the timer of the runtime that the calling thread is in.
///
/// Lookups are asked in the order they were added, after the thread's [`local`](crate::driver::local) driver
/// and before the default. Each call adds one, so an adapter guards it with a
/// [`Once`](std::sync::Once).
pub fn install_lookup(lookup: impl Lookup) {
    note_installation(lookup.is_on_system_clock());
    LOOKUPS.push(Box::new(lookup));
}

fn note_installation(is_on_system_clock: bool) {
    IS_ANY_INSTALLED.store(true, Relaxed);
    ALL_ON_SYSTEM_CLOCK.fetch_and(is_on_system_clock, Relaxed);
}

/// Makes a timer current on one thread, ahead of all else that is installed, until it is dropped.
pub(super) struct InstalledHere {
    timer: Timer,
    not_send: PhantomData<*const ()>,
}

impl InstalledHere {
    pub fn new(timer: Timer) -> InstalledHere {
        note_installation(timer.engine().is_on_system_clock());
        change_locals(|locals| locals.push(timer.clone()));
        let not_send = PhantomData;
        InstalledHere { timer, not_send }
    }
}

impl Drop for InstalledHere {
    fn drop(&mut self) {
        change_locals(|locals| locals.retain(|local| !local.shares_driver_with(&self.timer)));
    }
}

fn change_locals(change: impl FnOnce(&mut Vec<Timer>)) {
    let _ = LOCALS.try_with(|locals| {
        let mut locals = locals.borrow_mut();
        change(&mut locals);
        HAS_LOCAL.set(!locals.is_empty());
    });
}

#[inline]
fn local_timer() -> Option<Timer> {
    #[inline(never)]
    fn last() -> Option<Timer> {
        let last = LOCALS.try_with(|locals| locals.borrow().last().cloned());
        last.ok()?
    }
    HAS_LOCAL.get().then(last)?
}

/// Whether this thread has been given a `local` driver. Its tasks may be unable to take a wake from
/// another thread.
pub(crate) fn has_local() -> bool {
    HAS_LOCAL.get()
}

/// Whether the time can be read without knowing which timer [`installed`] would give.
#[inline]
pub(crate) fn all_on_system_clock() -> bool {
    ALL_ON_SYSTEM_CLOCK.load(Relaxed)
}

/// The timer that is current outside any block.
pub(crate) fn installed() -> Cow<'static, Timer> {
    match local_timer().or_else(|| LOOKUPS.iter().find_map(|lookup| lookup.timer())) {
        Some(timer) => Cow::Owned(timer),
        None => Cow::Borrowed(default_timer()),
    }
}

/// The timer for a block that began on the system clock, and put off choosing one.
pub(crate) fn choose_late() -> Timer {
    if !IS_ANY_INSTALLED.load(Relaxed) {
        return Timer::background();
    }
    let timer = installed();
    // Another clock may have been installed since the block began.
    if timer.engine().is_on_system_clock() {
        Timer::localize(timer)
    } else {
        Timer::background()
    }
}

/// Whether [`installed`] would give a timer of the same driver as this one.
#[inline(always)]
pub(crate) fn is_installed(timer: &Timer) -> bool {
    #[inline(never)]
    fn search(timer: &Timer) -> bool {
        installed().shares_driver_with(timer)
    }
    if !IS_ANY_INSTALLED.load(Relaxed) {
        return background::timer().shares_driver_with(timer);
    }
    match LOOKUPS.iter().next() {
        _ if HAS_LOCAL.get() => search(timer),
        Some(first) => first.would_give(timer) || search(timer),
        None => default_timer().shares_driver_with(timer),
    }
}

#[inline]
fn default_timer() -> &'static Timer {
    DEFAULT.get().unwrap_or_else(|| background::timer())
}
