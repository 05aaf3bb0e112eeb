use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use futures_core::FusedFuture;
use tickwheel::{Elapsed, Timer};

use crate::calendar::{FURTHEST, Tracked};
use crate::timers::Timers;

/// Runs `future` until the wall clock shows `when`, as punctually as [`sleep_until`](crate::sleep_until).
///
/// It is a block like any other [`tickwheel::Timeout`], so shields, clean-ups and budgets work in it, and
/// [`current_deadline`](tickwheel::current_deadline) gives the time that is left. Sleeps and limits in
/// the body stay on the caller's timer, and a step of the wall clock doesn't move them.
///
/// The error's [`when`](Elapsed::when) is on a clock of this crate's, and means nothing on another.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// let minute = Duration::from_secs(60);
/// let block = tickwheel_wall::timeout_at(SystemTime::now() + minute, async {
///     tickwheel::current_deadline().unwrap() - tickwheel::now()
/// });
/// assert!(futures::executor::block_on(block).unwrap() <= minute);
/// ```
#[track_caller]
pub fn timeout_at<F: IntoFuture>(when: SystemTime, future: F) -> Timeout<F::IntoFuture> {
    let (calendar, timer) = Timers::calendar();
    let callers_timer = Arc::new(OnceLock::new());
    let body = Body {
        future: future.into_future(),
        callers_timer: callers_timer.clone(),
    };
    let block = timer.timeout_at(calendar.instant_of(when), body);
    Timeout {
        tracked: calendar.track(when, block.deadline()),
        block,
        when,
        timer,
        callers_timer,
    }
}

pin_project_lite::pin_project! {
    /// The future from [`timeout_at`].
    ///
    /// # Panics
    ///
    /// If it is polled after it has returned.
    ///
    /// # Cancel safety
    ///
    /// That of its body.
    #[must_use = "a block does nothing unless it is awaited"]
    pub struct Timeout<F> {
        #[pin]
        block: tickwheel::Timeout<Body<F>>,
        when: SystemTime,
        timer: Timer,
        tracked: Tracked,
        callers_timer: Arc<OnceLock<Timer>>,
    }
}

impl<F> Timeout<F> {
    /// The deadline, as it was given.
    pub fn when(&self) -> SystemTime {
        self.when
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        // This waits for the first poll, as the block may have been made outside its runtime.
        this.callers_timer.get_or_init(Timer::current);
        // The block may have been woken for its deadline, and the wall clock have stepped back since.
        this.tracked.refresh();
        // Some steps are noticed only by the checks, which run while anything is armed. A body that only
        // passes checkpoints arms nothing, so this is armed in its place.
        let mut keeps_checks_going = this.timer.sleep_until(FURTHEST);
        _ = Pin::new(&mut keeps_checks_going).poll(&mut Context::from_waker(Waker::noop()));
        this.block.poll(cx)
    }
}

impl<F: Future> FusedFuture for Timeout<F> {
    fn is_terminated(&self) -> bool {
        self.block.is_terminated()
    }
}

impl<F> fmt::Debug for Timeout<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout")
            .field("when", &self.when)
            .finish_non_exhaustive()
    }
}

pin_project_lite::pin_project! {
    /// A block makes its timer the current one for its body. This puts the caller's back.
    struct Body<F> {
        #[pin]
        future: F,
        callers_timer: Arc<OnceLock<Timer>>,
    }
}

impl<F: Future> Future for Body<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let timer = this
            .callers_timer
            .get()
            .expect("it is set before the block is polled");
        timer.enter(|| this.future.poll(cx))
    }
}
