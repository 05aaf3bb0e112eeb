//! The kinds of limit, behind one interface. Each future here gives `None` if its limit expired.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http_body_util::BodyExt;
use tickwheel::{Deadline, Idle, idle, scope, scope_at, timeout, timeout_at};
use tickwheel_hyper::IdleBodyExt;
use tickwheel_tokio::IdleExt;
use tokio_util::compat::FuturesAsyncReadCompatExt;

use crate::source::Source;

pub const HOUR: Duration = Duration::from_secs(3_600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The control.
    Tokio,
    Timeout,
    Scope,
    /// A block whose deadline is moved to the limit at its first poll.
    Moved,
    /// Two blocks with the same limit.
    Nested,
    IdleScope,
    Stream,
    TokioIo,
    FuturesIo,
    HttpBody,
    /// A sleep that races the body. It is no limit of ours, and so is not in `ALL`.
    BareSleep,
}

use Kind::*;

/// Starts a limit again, in the way of its kind.
pub type Renew = Box<dyn Fn() + Send + Sync>;

type Limited<'a, T> = BoxFuture<'a, Option<T>>;

impl Kind {
    pub const ALL: &[Kind] = &[
        Tokio, Timeout, Scope, Moved, Nested, IdleScope, Stream, TokioIo, FuturesIo, HttpBody,
    ];

    /// Those that both read and write.
    pub const TWO_WAY: &[Kind] = &[TokioIo, FuturesIo];

    /// Whether a `checkpoint()` in the body sees the limit.
    pub fn is_block(self) -> bool {
        matches!(self, Timeout | Scope | Moved | Nested | IdleScope)
    }

    /// A limit from this call; for a wrapper, a window from its first wait.
    pub fn within<'a, T: Send + 'a>(
        self,
        limit: Duration,
        body: impl Future<Output = T> + Send + 'a,
    ) -> Limited<'a, T> {
        let body = body.boxed();
        match self {
            Tokio => ok(tokio::time::timeout(limit, body)),
            Timeout => ok(timeout(limit, body)),
            Scope => ok(scope(limit, |_| body)),
            Moved => moved_to(tickwheel::now() + limit, body),
            Nested => flat(ok(timeout(limit, ok(timeout(limit, body))))),
            BareSleep => race(body, tickwheel::sleep(limit)),
            _ => self.under(idle(limit), |_| body),
        }
    }

    /// A deadline; for idle limits, a total.
    pub fn until<'a, T: Send + 'a>(self, when: Instant, body: BoxFuture<'a, T>) -> Limited<'a, T> {
        match self {
            Tokio => ok(tokio::time::timeout_at(when.into(), body)),
            Timeout => ok(timeout_at(when, body)),
            Scope => ok(scope_at(when, |_| body)),
            Moved => moved_to(when.into(), body),
            Nested => flat(ok(timeout_at(when, ok(timeout_at(when, body))))),
            BareSleep => race(body, tickwheel::sleep_until(when)),
            _ => self.under(idle(None).total_at(when), |_| body),
        }
    }

    /// A limit that the body starts again when it makes progress.
    pub fn renewable<'a, T: Send + 'a>(
        self,
        limit: Duration,
        body: impl FnOnce(Renew) -> BoxFuture<'a, T>,
    ) -> Limited<'a, T> {
        let renew = |deadlines: Vec<Deadline>| -> Renew {
            Box::new(move || {
                deadlines
                    .iter()
                    .for_each(|it| it.reschedule_in(limit).unwrap())
            })
        };
        match self {
            Tokio => renewable_on_tokio(limit, body),
            Timeout => {
                let handle = Arc::new(OnceLock::<Deadline>::new());
                let own = handle.clone();
                let renew = move || own.get().unwrap().reschedule_in(limit).unwrap();
                let block = timeout(limit, body(Box::new(renew)));
                handle.set(block.deadline()).unwrap();
                ok(block)
            }
            Scope => ok(scope(limit, |deadline| body(renew(vec![deadline])))),
            Moved => ok(scope(HOUR, |deadline| {
                deadline.reschedule_in(limit).unwrap();
                body(renew(vec![deadline]))
            })),
            Nested => flat(ok(scope(limit, |outer| {
                ok(scope(limit, |inner| body(renew(vec![outer, inner]))))
            }))),
            _ => self.under(idle(limit), body),
        }
    }

    fn under<'a, T: Send + 'a>(
        self,
        limits: Idle,
        body: impl FnOnce(Renew) -> BoxFuture<'a, T>,
    ) -> Limited<'a, T> {
        if self == IdleScope {
            return ok(limits.scope(|activity| body(Box::new(move || activity.touch()))));
        }
        let has_item = Arc::new(AtomicBool::new(false));
        let flag = has_item.clone();
        let body = body(Box::new(move || flag.store(true, Relaxed)));
        let (send, mut output) = futures::channel::oneshot::channel();
        let future = body.map(|it| _ = send.send(it)).boxed();
        let drained = self.drain(limits, Source { future, has_item });
        let take = move |is_whole: bool| is_whole.then(|| output.try_recv().unwrap().unwrap());
        drained.map(take).boxed()
    }

    /// Wraps `source` now. The future reads it, and tells whether it got to the end.
    fn drain(self, limits: Idle, source: Source<'_>) -> BoxFuture<'_, bool> {
        match self {
            Stream => limits.stream(source).all(async |it| it.is_ok()).boxed(),
            TokioIo => {
                let mut reader = limits.tokio_io(source.compat());
                Box::pin(async move {
                    let mut bytes = Vec::new();
                    let read = tokio::io::AsyncReadExt::read_to_end(&mut reader, &mut bytes);
                    read.await.is_ok()
                })
            }
            FuturesIo => {
                let mut reader = limits.io(source);
                Box::pin(async move {
                    let mut bytes = Vec::new();
                    let read = futures::AsyncReadExt::read_to_end(&mut reader, &mut bytes);
                    read.await.is_ok()
                })
            }
            HttpBody => {
                let frames = BodyExt::collect(limits.body(source));
                frames.map(|it| it.is_ok()).boxed()
            }
            _ => unreachable!("{self:?} is no wrapper"),
        }
    }
}

fn ok<'a, T: 'a, E: 'a>(block: impl Future<Output = Result<T, E>> + Send + 'a) -> Limited<'a, T> {
    block.map(Result::ok).boxed()
}

fn flat<'a, T: 'a>(nested: Limited<'a, Option<T>>) -> Limited<'a, T> {
    nested.map(Option::flatten).boxed()
}

fn moved_to<'a, T: 'a>(when: tickwheel::Instant, body: BoxFuture<'a, T>) -> Limited<'a, T> {
    ok(scope(HOUR, move |deadline| async move {
        deadline.reschedule(when).unwrap();
        body.await
    }))
}

fn race<'a, T: 'a>(body: BoxFuture<'a, T>, sleep: tickwheel::Sleep) -> Limited<'a, T> {
    smol::future::or(body.map(Some), sleep.map(|()| None)).boxed()
}

/// tokio's timeout can't be moved, so its users put a new one on the same body.
fn renewable_on_tokio<'a, T: Send + 'a>(
    limit: Duration,
    body: impl FnOnce(Renew) -> BoxFuture<'a, T>,
) -> Limited<'a, T> {
    let is_renewed = Arc::new(AtomicBool::new(false));
    let flag = is_renewed.clone();
    let mut body = body(Box::new(move || flag.store(true, Relaxed)));
    Box::pin(async move {
        loop {
            match tokio::time::timeout(limit, &mut body).await {
                Err(_) if is_renewed.swap(false, Relaxed) => {}
                outcome => return outcome.ok(),
            }
        }
    })
}
