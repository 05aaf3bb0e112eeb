use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use super::give_way::GiveWay;
use super::{Home, IdleLimits, Shared};
use crate::context::{self, Frame};
use crate::entry::{Entry, Target};
use crate::{Deadline, Elapsed, ElapsedKind, IntoDeadline, RescheduleError, Timer};

pin_project_lite::pin_project! {
    /// A *block*: a future under a deadline, from [`timeout`](crate::timeout),
    /// [`scope`](crate::scope) and their kin.
    ///
    /// - The body is polled first, and a ready body wins. A pending body whose deadline has passed
    ///   is dropped, and then the block returns [`Elapsed`]. Tasks that it spawned go on.
    /// - The outermost deadline wins. If a block and one around it are both due, the outer one
    ///   reports, and no code after the inner one runs.
    /// - Only a body that waits can be ended: see [`checkpoint`](crate::checkpoint).
    ///
    /// # Panics
    ///
    /// If it is polled after it has returned.
    ///
    /// # Cancel safety
    ///
    /// That of its body. Awaiting it by `&mut` loses nothing, and doesn't restart the limit.
    #[must_use = "a block does nothing unless it is awaited"]
    pub struct Timeout<F> {
        // Dropped first, so that the body's destructors see that the block has ended.
        block: Block,
        #[pin]
        body: Option<F>,
    }
}

impl<F> Timeout<F> {
    #[inline]
    pub(crate) fn new(target: Target, timer: Timer, body: impl IntoFuture<IntoFuture = F>) -> Self {
        Timeout {
            body: Some(body.into_future()),
            block: Block::new(Home::Inline(Entry::new(timer, target))),
        }
    }

    pub(crate) fn scope(
        target: Target,
        timer: Timer,
        idle: Option<Box<IdleLimits>>,
        body: impl FnOnce(Deadline) -> F,
    ) -> Self {
        let shared = Shared::new(Entry::new(timer, target), idle);
        let mut block = Block::new(Home::Shared(shared.clone()));
        let body = Some(context::within(&mut block.frame, || body(Deadline(shared))));
        Timeout { block, body }
    }

    /// The live handle on this block's deadline. The first call allocates.
    pub fn deadline(&self) -> Deadline {
        Deadline(self.block.share())
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let block = this.block;
        let Some(body) = this.body.as_mut().as_pin_mut() else {
            panic!("a `Timeout` was polled after it had returned");
        };
        block.adopt_shared();
        // While the block gives way its deadline has passed, and the body must get no further.
        if !block.give_way.has_yielded() {
            if let Poll::Ready(output) = context::within(&mut block.frame, || body.poll(cx)) {
                block.finish();
                this.body.set(None);
                return Poll::Ready(Ok(output));
            }
        }
        let elapsed = ready!(block.poll_expiry(cx.waker()));
        this.body.set(None);
        Poll::Ready(Err(elapsed))
    }
}

impl<F: Future> FusedFuture for Timeout<F> {
    fn is_terminated(&self) -> bool {
        self.body.is_none()
    }
}

impl<F> fmt::Debug for Timeout<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout")
            .field("deadline", &self.deadline())
            .finish_non_exhaustive()
    }
}

/// The part of a [`Timeout`] that doesn't depend on its body.
struct Block {
    /// A `Frame::Block`, except while it is lent to the context.
    frame: Frame,
    /// The state as shared through `&self`, until the next `&mut self` moves it into the frame.
    newly_shared: OnceLock<Arc<Shared>>,
    ending: Option<RescheduleError>,
    give_way: GiveWay,
}

impl Block {
    #[inline]
    fn new(home: Home) -> Block {
        Block {
            frame: Frame::Block(home),
            newly_shared: OnceLock::new(),
            ending: None,
            give_way: GiveWay::default(),
        }
    }

    fn share(&self) -> Arc<Shared> {
        match home(&self.frame) {
            Home::Shared(shared) => shared.clone(),
            Home::Inline(entry) => Arc::clone(self.newly_shared.get_or_init(|| {
                let shared = Shared::new(entry.successor(), None);
                if let Some(ending) = self.ending {
                    shared.end(ending);
                }
                shared
            })),
        }
    }

    #[inline]
    fn adopt_shared(&mut self) {
        if let Some(shared) = self.newly_shared.take() {
            self.frame = Frame::Block(Home::Shared(shared));
        }
    }

    #[inline]
    fn poll_expiry(&mut self, waker: &Waker) -> Poll<Elapsed> {
        match home(&self.frame) {
            Home::Inline(entry) => {
                let when = ready!(entry.poll(waker));
                if self.give_way.should_yield(waker) {
                    return Poll::Pending;
                }
                self.ending = Some(RescheduleError::Expired);
                entry.disarm();
                Poll::Ready(Elapsed::new(when, ElapsedKind::Deadline, None))
            }
            Home::Shared(shared) => {
                let elapsed = ready!(poll_shared(shared, &mut self.give_way, waker));
                self.ending = Some(RescheduleError::Expired);
                shared.disarm();
                Poll::Ready(elapsed)
            }
        }
    }

    #[inline]
    fn finish(&mut self) {
        self.ending = Some(RescheduleError::Finished);
        match home(&self.frame) {
            Home::Inline(entry) => entry.disarm(),
            Home::Shared(shared) => {
                shared.end(RescheduleError::Finished);
                shared.disarm();
            }
        }
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.ending.is_none() {
            self.adopt_shared();
            self.finish();
        }
    }
}

#[inline]
fn home(frame: &Frame) -> &Home {
    match frame {
        Frame::Block(home) => home,
        _ => unreachable!("a block's frame is lent out only while its body runs"),
    }
}

fn poll_shared(shared: &Shared, give_way: &mut GiveWay, waker: &Waker) -> Poll<Elapsed> {
    while let Some(due) = shared.poll_due(waker) {
        if shared.holds.defer(due, waker) || give_way.should_yield(waker) {
            return Poll::Pending;
        }
        if let Some(elapsed) = shared.try_expire(due) {
            return Poll::Ready(elapsed);
        }
    }
    if std::mem::take(give_way).has_yielded() {
        // The deadline has moved, and the body is owed the poll that it was denied.
        waker.wake_by_ref();
    }
    Poll::Pending
}

/// [`timeout`](crate::timeout) and [`timeout_at`](crate::timeout_at) as methods of any future.
///
/// ```
/// use std::time::Duration;
/// use tickwheel::TimeoutExt;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// assert_eq!(async { 7 }.timeout(Duration::from_secs(1)).await, Ok(7));
/// # });
/// ```
pub trait TimeoutExt: IntoFuture + Sized {
    /// Runs this future for at most `limit`, counted from this call.
    #[inline]
    fn timeout(self, limit: impl Into<Option<Duration>>) -> Timeout<Self::IntoFuture> {
        crate::timeout(limit, self)
    }

    /// Runs this future until `when` at the latest.
    #[inline]
    fn timeout_at(self, when: impl IntoDeadline) -> Timeout<Self::IntoFuture> {
        crate::timeout_at(when, self)
    }
}

impl<F: IntoFuture> TimeoutExt for F {}
