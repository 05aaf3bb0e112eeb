//! The part of a [`Timeout`](crate::Timeout) that doesn't depend on its body.

use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker, ready};

use super::give_way::GiveWay;
use super::{Home, Shared};
use crate::context::{self, Frame};
use crate::entry::{Entry, Target};
use crate::sync::Relaxed;
use crate::{Elapsed, ElapsedKind, RescheduleError, Timer, spare};

/// It has either `timer` or `shared`, except while that is lent to the context. They are not one
/// [`Home`], so that lending moves a single word.
pub(super) struct Block {
    /// While the deadline is fixed, and kept in `entry`.
    timer: Option<Timer>,
    entry: Entry,
    shared: Option<Arc<Shared>>,
    /// The state as shared through `&self`, until the next `&mut self` adopts it.
    newly_shared: OnceLock<Arc<Shared>>,
    ending: Option<RescheduleError>,
    give_way: GiveWay,
}

impl Block {
    #[inline]
    pub fn fixed(timer: Timer, target: Target) -> Block {
        Block::new(Some(timer), target, None)
    }

    #[inline]
    pub fn shared(shared: Arc<Shared>) -> Block {
        Block::new(None, Target::at(None), Some(shared))
    }

    #[inline]
    fn new(timer: Option<Timer>, target: Target, shared: Option<Arc<Shared>>) -> Block {
        Block {
            timer,
            entry: Entry::new(target),
            shared,
            newly_shared: OnceLock::new(),
            ending: None,
            give_way: GiveWay::default(),
        }
    }

    pub fn share(&self) -> Arc<Shared> {
        let Some(timer) = &self.timer else {
            return present(self.shared.as_ref()).clone();
        };
        Arc::clone(self.newly_shared.get_or_init(|| {
            let shared = Shared::new(timer.clone(), self.entry.successor(), None);
            if let Some(ending) = self.ending {
                shared.end(ending);
            }
            shared
        }))
    }

    #[inline]
    pub fn adopt_shared(&mut self) {
        if self.newly_shared.get().is_some() {
            self.adopt();
        }
    }

    #[cold]
    fn adopt(&mut self) {
        self.shared = self.newly_shared.take();
        self.timer = None;
        self.entry = Entry::new(Target::at(None));
    }

    /// Runs `f` inside this block.
    #[inline]
    pub fn enclose<R>(&mut self, f: impl FnOnce() -> R) -> R {
        struct Lent<'a>(&'a mut Block);

        impl Drop for Lent<'_> {
            #[inline]
            fn drop(&mut self) {
                match context::pop_fixed() {
                    Some(timer) => std::mem::forget(self.0.timer.replace(timer)),
                    None => self.0.take_back(),
                }
            }
        }

        match self.timer.take() {
            Some(timer) => context::push_fixed(timer, self.entry.when.load(Relaxed)),
            None => self.lend_shared(),
        }
        let _lent = Lent(self);
        f()
    }

    fn lend_shared(&mut self) {
        context::push(Frame::Block(Home::Shared(present(self.shared.take()))));
    }

    fn take_back(&mut self) {
        match context::pop() {
            Frame::Block(Home::Fixed { timer, .. }) => self.timer = Some(timer),
            Frame::Block(Home::Shared(shared)) => {
                // A shield may have shared it just now, with an entry of its own.
                self.entry.disarm(&self.shared.insert(shared).timer);
            }
            _ => unreachable!("a block takes back the frame that it lent"),
        }
    }

    #[inline]
    pub fn is_giving_way(&self) -> bool {
        self.give_way.has_yielded()
    }

    #[inline]
    pub fn poll_expiry(&mut self, waker: &Waker) -> Poll<Elapsed> {
        let elapsed = if let Some(timer) = &self.timer {
            let when = ready!(self.entry.poll(timer, waker));
            if self.give_way.should_yield(waker) {
                return Poll::Pending;
            }
            self.entry.disarm(timer);
            Elapsed::new(when, ElapsedKind::Deadline, None)
        } else {
            let shared = present(self.shared.as_ref());
            let elapsed = ready!(poll_shared(shared, &mut self.give_way, waker));
            shared.disarm();
            elapsed
        };
        self.ending = Some(RescheduleError::Expired);
        Poll::Ready(elapsed)
    }

    #[inline]
    pub fn finish(&mut self) {
        self.ending = Some(RescheduleError::Finished);
        if let Some(timer) = &self.timer {
            self.entry.disarm(timer);
        } else if let Some(shared) = &self.shared {
            shared.end(RescheduleError::Finished);
            shared.disarm();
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
        if let Some(timer) = self.timer.take() {
            spare::keep(timer);
        }
    }
}

#[inline]
fn present<T>(shared: Option<T>) -> T {
    shared.expect("a block lends out its state only while its body runs")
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
