//! Hearing that a block is ending, and cleaning up before it does.

use std::fmt;
use std::future::Ready;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::block::{Block, Call, Kind, StandAside, current_timer, stack};
use crate::shield::{Shield, shield};
use crate::time::{Elapsed, Limit, Origin};
use crate::timeout::Timeout;

/// Runs `work`, and hears if an enclosing block ends by a deadline or a cancellation. It then drops
/// `work` and returns an [`Ending`], with which you can clean up before the block drops its body.
///
/// ```
/// use std::{future::pending, time::Duration};
/// use tickwheel::{Elapsed, interruptible, sleep, timeout};
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let second = Duration::from_secs(1);
/// let mut rolled_back = false;
/// let transaction = async {
///     match interruptible(pending::<u32>()).await {
///         Ok(rows) => Ok::<u32, Elapsed>(rows),
///         Err(ending) => {
///             let roll_back = async {
///                 sleep(second).await;
///                 rolled_back = true;
///             };
///             Err(ending.clean_up(2 * second, roll_back).await)
///         }
///     }
/// };
/// assert!(timeout(10 * second, transaction).await.is_err());
/// assert!(rolled_back);
/// # });
/// ```
///
/// A block that reaches its end while a call of this function waits in it is *ending*. That can't be
/// undone: its budgets end, a [`checkpoint`](crate::checkpoint) stops, and a move changes nothing.
///
/// - Every waiting call that has been polled in the block hears of it, however deep it sits. Put the block
///   around a `FuturesUnordered` from the start: a block made later doesn't poll the children that sleep.
/// - Work that is ready wins. A [child](crate::budget) that fails with the block's own error is ready work,
///   so await a [`checkpoint`](crate::checkpoint) before passing such an error to `?` or `try_join!`.
///   Otherwise the body completes with it, and drops the clean-ups beside it.
/// - A call first waits for the [shields](crate::shield) and calls inside its own work. So nested
///   clean-ups run innermost first, and those of siblings run side by side.
/// - A new call fails at once, without polling its work. That also goes for a block that a shield has
///   held past its deadline. If a loop ignores this, a call stays pending after about 128 tries.
/// - The block ends once its body waits, no shield holds it and every call has heard. A call that
///   nothing polls, as in a stalled buffered stream, doesn't hear: the block gives up on it after 100 ms.
///
/// With no block around it, it only runs `work`. If anything else drops it, such as a `select!` or an
/// aborted task, there is no clean-up.
pub fn interruptible<F: IntoFuture>(work: F) -> Interruptible<F::IntoFuture> {
    Interruptible {
        work: Some(work.into_future()),
        call: Call::default(),
    }
}

pin_project_lite::pin_project! {
    /// The future from [`interruptible`].
    ///
    /// # Panics
    ///
    /// If it is polled after it has returned.
    ///
    /// # Cancel safety
    ///
    /// That of its work.
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Interruptible<F> {
        #[pin]
        work: Option<F>,
        call: Call,
    }
}

impl<F: Future> Future for Interruptible<F> {
    type Output = Result<F::Output, Ending>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let Some(work) = this.work.as_mut().as_pin_mut() else {
            panic!("an `Interruptible` was polled after it had returned");
        };
        let outcome = match ready!(this.call.poll_begin(cx.waker())) {
            Some(elapsed) => Err(elapsed),
            None => match this.call.enclose(|| work.poll(cx)) {
                Poll::Ready(output) => Ok(output),
                Poll::Pending => Err(ready!(this.call.poll_ending(cx.waker()))),
            },
        };
        this.work.set(None);
        *this.call = Call::default();
        Poll::Ready(outcome.map_err(Ending))
    }
}

impl<F: Future> FusedFuture for Interruptible<F> {
    fn is_terminated(&self) -> bool {
        self.work.is_none()
    }
}

impl<F> fmt::Debug for Interruptible<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interruptible").finish_non_exhaustive()
    }
}

/// The news that an enclosing block is ending, from [`interruptible`]. Await
/// [`clean_up`](Self::clean_up) or [`stop`](Self::stop) next.
///
/// It is no `Error`, and converts to nothing. Passed up by `?` it would count as work that is ready, and
/// so skip the caller's clean-up and drop that of its siblings.
#[derive(Debug)]
#[must_use = "await `clean_up` or `stop`, or the code after this runs in a block that is ending"]
pub struct Ending(Elapsed);

impl Ending {
    /// The error that the block will report.
    pub fn elapsed(&self) -> &Elapsed {
        &self.0
    }

    /// Runs `work` in a [`shield`](crate::shield) for at most `limit`, and then waits to be dropped by the
    /// block. So the code after it doesn't run, and the block reports its own error.
    ///
    /// The limit starts at this call, and is a hard one. [`current_deadline`](crate::current_deadline)
    /// shows it, but no shield in `work` can hold it, and no `interruptible` there hears of it.
    ///
    /// It returns only if no ending block can drop it: it has outlived the block, is inside a shield, or
    /// is under a nested `block_on`. It then gives the block's error, for the caller to return.
    ///
    /// This branch keeps its locks and connections until the block drops it. Move anything that another
    /// branch's clean-up or shield may need into `work`. The block's children have been ended already, so `work` can't
    /// rely on a task that was spawned under its [`budget`](crate::budget).
    #[track_caller]
    pub fn clean_up<F: IntoFuture>(self, limit: Duration, work: F) -> CleanUp<F::IntoFuture> {
        let (limit, timer) = (Limit::new(limit), current_timer::for_scope());
        let when = limit.end(|| timer.0.now());
        let block = Block::shared(timer, when, Origin::caller(limit), Kind::CleanUp);
        let work = stack::behind_barrier(|| Timeout::new(block, work));
        self.after(Some(shield(work)))
    }

    /// [`clean_up`](Self::clean_up) with no work.
    ///
    /// ```
    /// use std::{future::pending, time::Duration};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let mut log = Vec::new();
    /// let job = tickwheel::timeout(Duration::from_secs(1), async {
    ///     if let Err(ending) = tickwheel::interruptible(pending::<()>()).await {
    ///         log.push(ending.elapsed().to_string());
    ///         ending.stop().await;
    ///     }
    /// });
    /// assert!(job.await.is_err());
    /// assert_eq!(log, ["deadline expired"]);
    /// # });
    /// ```
    pub fn stop(self) -> CleanUp<Ready<()>> {
        self.after(None)
    }

    fn after<F>(self, work: Option<Shield<Timeout<F>>>) -> CleanUp<F> {
        CleanUp {
            work,
            elapsed: self.0,
            stand_aside: Some(StandAside::default()),
        }
    }
}

pin_project_lite::pin_project! {
    /// The future from [`Ending::clean_up`] and [`Ending::stop`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct CleanUp<F> {
        #[pin]
        work: Option<Shield<Timeout<F>>>,
        elapsed: Elapsed,
        // `None` once it has returned.
        stand_aside: Option<StandAside>,
    }
}

impl<F: Future> Future for CleanUp<F> {
    type Output = Elapsed;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Elapsed> {
        let mut this = self.project();
        if let Some(work) = this.work.as_mut().as_pin_mut() {
            let _ = ready!(work.poll(cx));
            this.work.set(None);
        }
        ready!(
            this.stand_aside
                .get_or_insert_default()
                .poll_ending(cx.waker())
        );
        *this.stand_aside = None;
        Poll::Ready(this.elapsed.clone())
    }
}

impl<F: Future> FusedFuture for CleanUp<F> {
    fn is_terminated(&self) -> bool {
        self.stand_aside.is_none()
    }
}

impl<F> fmt::Debug for CleanUp<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CleanUp")
            .field("elapsed", &self.elapsed)
            .finish_non_exhaustive()
    }
}
