//! The two timers behind one face, in tokio's instants. `None` is a deadline that never comes.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::time::Instant;

use crate::program::Missed;

pub type Body<'a> = LocalBoxFuture<'a, ()>;

/// Resolves to whether its body completed.
pub type Block<'a> = LocalBoxFuture<'a, bool>;

/// Moves a block's deadline, and says whether the block was still running.
pub type Mover = Box<dyn Fn(Option<Instant>) -> bool>;

pub type Ticks = Box<dyn FnMut(&mut Context<'_>) -> Poll<Instant>>;

pub trait Timers: 'static {
    type Sleep: Future<Output = ()> + Unpin;

    fn sleep(duration: Duration) -> Self::Sleep;
    fn sleep_until(when: Option<Instant>) -> Self::Sleep;
    fn reschedule(sleep: &mut Self::Sleep, when: Option<Instant>);
    fn timeout_at(when: Option<Instant>, body: Body<'_>) -> Block<'_>;
    fn scope_at(when: Option<Instant>, body: Body<'_>) -> (Block<'_>, Mover);
    fn interval(period: Duration, missed: Missed) -> Ticks;
}

/// Unlike `yield_now`, it doesn't give tokio's driver a turn.
pub async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub struct Tickwheel;

fn ours(when: Option<Instant>) -> Option<tickwheel::Instant> {
    when.map(|when| when.into_std().into())
}

impl Timers for Tickwheel {
    type Sleep = tickwheel::Sleep;

    fn sleep(duration: Duration) -> Self::Sleep {
        tickwheel::sleep(duration)
    }

    fn sleep_until(when: Option<Instant>) -> Self::Sleep {
        tickwheel::sleep_until(ours(when))
    }

    fn reschedule(sleep: &mut Self::Sleep, when: Option<Instant>) {
        sleep.reschedule(ours(when));
    }

    fn timeout_at(when: Option<Instant>, body: Body<'_>) -> Block<'_> {
        Box::pin(tickwheel::timeout_at(ours(when), body).map(|outcome| outcome.is_ok()))
    }

    fn scope_at(when: Option<Instant>, body: Body<'_>) -> (Block<'_>, Mover) {
        let block = tickwheel::timeout_at(ours(when), body);
        let deadline = block.deadline();
        let mover = Box::new(move |when| deadline.reschedule(ours(when)).is_ok());
        (Box::pin(block.map(|outcome| outcome.is_ok())), mover)
    }

    fn interval(period: Duration, missed: Missed) -> Ticks {
        let mut interval = tickwheel::interval(period);
        interval.set_missed_tick_behavior(match missed {
            Missed::Burst => tickwheel::MissedTickBehavior::Burst,
            Missed::Delay => tickwheel::MissedTickBehavior::Delay,
            Missed::Skip => tickwheel::MissedTickBehavior::Skip,
        });
        Box::new(move |cx| {
            interval
                .poll_tick(cx)
                .map(|tick| Instant::from_std(tick.into()))
        })
    }
}

pub struct TokioTime<const OUTERMOST_RULE: bool>;
pub type Tokio = TokioTime<false>;

/// tokio, except that an expired block waits while one around it is due.
pub type TokioWithOutermostRule = TokioTime<true>;

/// Long after any program has ended.
fn or_far_off(when: Option<Instant>) -> Instant {
    when.unwrap_or_else(|| Instant::now() + Duration::from_secs(20 * 365 * 86_400))
}

thread_local! {
    static ENCLOSING: RefCell<Vec<Rc<Cell<Instant>>>> = const { RefCell::new(Vec::new()) };
}

fn poll_enclosed(deadline: &Rc<Cell<Instant>>, body: &mut Body, cx: &mut Context) -> Poll<()> {
    ENCLOSING.with_borrow_mut(|blocks| blocks.push(deadline.clone()));
    let poll = body.poll_unpin(cx);
    ENCLOSING.with_borrow_mut(Vec::pop);
    poll
}

fn enclosing_block_is_due() -> bool {
    ENCLOSING.with_borrow(|blocks| blocks.iter().any(|when| when.get() <= Instant::now()))
}

impl<const OUTERMOST_RULE: bool> Timers for TokioTime<OUTERMOST_RULE> {
    type Sleep = Pin<Box<tokio::time::Sleep>>;

    fn sleep(duration: Duration) -> Self::Sleep {
        Box::pin(tokio::time::sleep(duration))
    }

    fn sleep_until(when: Option<Instant>) -> Self::Sleep {
        Box::pin(tokio::time::sleep_until(or_far_off(when)))
    }

    fn reschedule(sleep: &mut Self::Sleep, when: Option<Instant>) {
        sleep.as_mut().reset(or_far_off(when));
    }

    fn timeout_at(when: Option<Instant>, mut body: Body<'_>) -> Block<'_> {
        let deadline = Rc::new(Cell::new(or_far_off(when)));
        let body = poll_fn(move |cx| poll_enclosed(&deadline, &mut body, cx));
        let block = tokio::time::timeout_at(or_far_off(when), body);
        Box::pin(async move {
            let completed = block.await.is_ok();
            while OUTERMOST_RULE && !completed && enclosing_block_is_due() {
                yield_once().await;
            }
            completed
        })
    }

    /// tokio's `Timeout` can't be moved, so this is what its users write: a sleep beside the body.
    fn scope_at(when: Option<Instant>, mut body: Body<'_>) -> (Block<'_>, Mover) {
        let deadline = Rc::new(Cell::new(or_far_off(when)));
        let sleep = Rc::new(RefCell::new(Self::sleep_until(when)));
        let (weak_sleep, moved) = (Rc::downgrade(&sleep), deadline.clone());
        let mover = Box::new(move |when| {
            moved.set(or_far_off(when));
            let sleep = weak_sleep.upgrade();
            (sleep.inspect(|sleep| Self::reschedule(&mut sleep.borrow_mut(), when))).is_some()
        });
        let mut gives_way = false;
        let block = poll_fn(move |cx| {
            if !gives_way && poll_enclosed(&deadline, &mut body, cx).is_ready() {
                return Poll::Ready(true);
            }
            let is_due = sleep.borrow_mut().poll_unpin(cx).is_ready();
            if is_due && !(OUTERMOST_RULE && enclosing_block_is_due()) {
                return Poll::Ready(false);
            }
            if std::mem::replace(&mut gives_way, is_due) || is_due {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        });
        (Box::pin(block), mover)
    }

    fn interval(period: Duration, missed: Missed) -> Ticks {
        use tokio::time::MissedTickBehavior::{Burst, Delay, Skip};
        let mut interval = tokio::time::interval(period);
        interval.set_missed_tick_behavior([Burst, Delay, Skip][missed as usize]);
        Box::new(move |cx| interval.poll_tick(cx))
    }
}
