//! One future for each timer, polled when it is armed and whenever it is woken.

use std::future::{Pending, pending};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use pingora_timeout::fast_timeout::FastOrTokioTimeout;
use tokio::runtime::EnterGuard;

use super::Instants;
use crate::last_activity::LastActivity;
use crate::runtimes::TOKIO;
use crate::{Clock, Contender, Setup, Tasks};

/// How one library makes and moves its sleeps.
pub(super) trait Library: 'static {
    const NAME: &'static str;
    /// False if a move has to make a new sleep, which is then polled like any other.
    const CAN_MOVE: bool = true;
    type Sleep: Future;

    fn new(setup: &Setup) -> Self;
    fn sleep(&mut self, when: u64, now: u64) -> Self::Sleep;
    fn reschedule(&mut self, mut sleep: Pin<&mut Self::Sleep>, when: u64, now: u64) {
        sleep.set(self.sleep(when, now));
    }
}

pub(super) struct Sleeps<L: Library> {
    /// In one array, so that a sleep that must be pinned costs no pointer more than one that needn't.
    sleeps: Pin<Box<[Option<L::Sleep>]>>,
    library: L,
    tasks: Arc<Tasks>,
    ready_at_once: Vec<usize>,
    now: u64,
}

#[inline]
fn pinned<T>(all: &mut Pin<Box<[T]>>, index: usize) -> Pin<&mut T> {
    // SAFETY: the slice is pinned, and nothing here moves an element out of it.
    unsafe { all.as_mut().map_unchecked_mut(|all| &mut all[index]) }
}

impl<L: Library> Sleeps<L> {
    #[inline]
    fn is_ready(&mut self, id: usize) -> bool {
        let mut cx = Context::from_waker(self.tasks.waker(id));
        let sleep = pinned(&mut self.sleeps, id).as_pin_mut();
        sleep.is_some_and(|sleep| sleep.poll(&mut cx).is_ready())
    }

    #[inline]
    fn poll_new(&mut self, id: usize) {
        if self.is_ready(id) {
            self.cancel(id);
            self.ready_at_once.push(id);
        }
    }
}

impl<L: Library> Contender for Sleeps<L> {
    const NAME: &'static str = L::NAME;
    const CLOCK: Clock = Clock::Real;
    const WAKES_TASKS: bool = true;

    fn new(setup: Setup) -> Self {
        Sleeps {
            sleeps: Box::into_pin((0..setup.timers).map(|_| None).collect()),
            library: L::new(&setup),
            tasks: setup.tasks,
            ready_at_once: Vec::new(),
            now: 0,
        }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        pinned(&mut self.sleeps, id).set(Some(self.library.sleep(when, self.now)));
        self.poll_new(id);
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        let sleep = pinned(&mut self.sleeps, id).as_pin_mut().unwrap();
        self.library.reschedule(sleep, when, self.now);
        if !L::CAN_MOVE {
            self.poll_new(id);
        }
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        pinned(&mut self.sleeps, id).set(None);
    }

    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        self.now = now;
        self.tasks.take_woken(fired);
        fired.retain(|&id| self.is_ready(id).then(|| self.cancel(id)).is_some());
        fired.append(&mut self.ready_at_once);
    }
}

/// What drives one of our timers.
pub(super) trait Host: 'static {
    const NAME: &'static str;
    fn timer() -> tickwheel::Timer;
}

pub(super) struct OnTokio;

impl Host for OnTokio {
    const NAME: &'static str = "tickwheel-tokio";
    fn timer() -> tickwheel::Timer {
        TOKIO.block_on(async { tickwheel_tokio::timer() })
    }
}

pub(super) struct OnSmol;

impl Host for OnSmol {
    const NAME: &'static str = "tickwheel-smol";
    fn timer() -> tickwheel::Timer {
        tickwheel_smol::timer()
    }
}

/// The timer that a program gets with no adapter.
pub(super) struct Background;

impl Host for Background {
    const NAME: &'static str = "tickwheel-background";
    fn timer() -> tickwheel::Timer {
        tickwheel::Timer::background()
    }
}

pub(super) struct Tickwheel<H> {
    timer: tickwheel::Timer,
    epoch: tickwheel::Instant,
    host: PhantomData<H>,
}

impl<H: Host> Library for Tickwheel<H> {
    const NAME: &'static str = H::NAME;
    type Sleep = tickwheel::Sleep;

    fn new(setup: &Setup) -> Self {
        Tickwheel {
            timer: H::timer(),
            epoch: setup.epoch.into(),
            host: PhantomData,
        }
    }

    #[inline]
    fn sleep(&mut self, when: u64, _: u64) -> Self::Sleep {
        self.timer.sleep_until(after(self.epoch, when))
    }

    #[inline]
    fn reschedule(&mut self, sleep: Pin<&mut Self::Sleep>, when: u64, _: u64) {
        sleep.get_mut().reschedule(after(self.epoch, when));
    }
}

#[inline]
pub(super) fn after(epoch: tickwheel::Instant, nanos: u64) -> tickwheel::Instant {
    tickwheel::Instant::from_nanos(epoch.as_nanos() + nanos)
}

pub(super) struct Tokio {
    instants: Instants,
    _entered: EnterGuard<'static>,
}

impl Library for Tokio {
    const NAME: &'static str = "tokio";
    type Sleep = tokio::time::Sleep;

    fn new(setup: &Setup) -> Self {
        let (instants, _entered) = (Instants::new(setup.epoch), TOKIO.enter());
        Tokio { instants, _entered }
    }

    #[inline]
    fn sleep(&mut self, when: u64, _: u64) -> Self::Sleep {
        tokio::time::sleep_until(self.instants.at(when).into())
    }

    #[inline]
    fn reschedule(&mut self, sleep: Pin<&mut Self::Sleep>, when: u64, _: u64) {
        sleep.reset(self.instants.at(when).into());
    }
}

/// With `ONLY_LATER` it doesn't check for an earlier deadline, so it suits only heartbeats.
pub(super) struct TokioIdiom<const ONLY_LATER: bool>(Tokio);

impl<const ONLY_LATER: bool> Library for TokioIdiom<ONLY_LATER> {
    const NAME: &'static str = "tokio-idiom";
    type Sleep = LastActivity;

    fn new(setup: &Setup) -> Self {
        TokioIdiom(Tokio::new(setup))
    }

    #[inline]
    fn sleep(&mut self, when: u64, _: u64) -> Self::Sleep {
        LastActivity::until(self.0.instants.at(when).into())
    }

    #[inline]
    fn reschedule(&mut self, sleep: Pin<&mut Self::Sleep>, when: u64, _: u64) {
        let when = self.0.instants.at(when).into();
        if ONLY_LATER {
            sleep.put_off(when);
        } else {
            sleep.reschedule(when);
        }
    }
}

pub(super) struct AsyncIo(Instants);

impl Library for AsyncIo {
    const NAME: &'static str = "async-io";
    type Sleep = async_io::Timer;

    fn new(setup: &Setup) -> Self {
        AsyncIo(Instants::new(setup.epoch))
    }

    #[inline]
    fn sleep(&mut self, when: u64, _: u64) -> Self::Sleep {
        async_io::Timer::at(self.0.at(when))
    }

    #[inline]
    fn reschedule(&mut self, sleep: Pin<&mut Self::Sleep>, when: u64, _: u64) {
        sleep.get_mut().set_at(self.0.at(when));
    }
}

/// It takes only durations. They count from the last `expire`, to spare it a second clock read.
pub(super) struct FuturesTimer;

impl Library for FuturesTimer {
    const NAME: &'static str = "futures-timer";
    type Sleep = futures_timer::Delay;

    fn new(_: &Setup) -> Self {
        FuturesTimer
    }

    #[inline]
    fn sleep(&mut self, when: u64, now: u64) -> Self::Sleep {
        futures_timer::Delay::new(Duration::from_nanos(when.saturating_sub(now)))
    }

    #[inline]
    fn reschedule(&mut self, sleep: Pin<&mut Self::Sleep>, when: u64, now: u64) {
        let limit = Duration::from_nanos(when.saturating_sub(now));
        sleep.get_mut().reset(limit);
    }
}

/// It takes only durations too, and hands those over 15 minutes to tokio.
pub(super) struct Pingora {
    _entered: EnterGuard<'static>,
}

impl Library for Pingora {
    const NAME: &'static str = "pingora";
    const CAN_MOVE: bool = false;
    type Sleep = pingora_timeout::Timeout<Pending<()>, FastOrTokioTimeout>;

    fn new(_: &Setup) -> Self {
        let _entered = TOKIO.enter();
        Pingora { _entered }
    }

    #[inline]
    fn sleep(&mut self, when: u64, now: u64) -> Self::Sleep {
        // It drops a deadline's fraction of a millisecond, and would otherwise fire early.
        let limit = Duration::from_nanos(when.saturating_sub(now)) + Duration::from_millis(1);
        pingora_timeout::timeout(limit, pending())
    }
}
