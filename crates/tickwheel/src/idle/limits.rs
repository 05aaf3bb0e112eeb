use std::time::Duration;

use super::rate::MinRate;
use super::{Activity, Direction, IdleIo, IdleSink, IdleStream, Watchdog};
use crate::block::{Kind, Window};
use crate::driver::Timer;
use crate::time::{Instant, IntoDeadline, Limit, Origin, ticks};
use crate::timeout::Timeout;

/// An idle window and an optional total, from [`idle`](crate::idle). It is only a recipe: each
/// wrapper or scope made from it has limits of its own, which start then.
///
/// ```
/// use std::time::Duration;
/// use futures::StreamExt;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let limits = tickwheel::idle(Duration::from_millis(200)).total(Duration::from_secs(1));
/// let trickle = tickwheel::interval(Duration::from_millis(150));
///
/// let items: Vec<_> = limits.stream(trickle).collect().await;
/// let error = items.last().unwrap().as_ref().unwrap_err();
/// assert_eq!(error.to_string(), "total limit of 1s reached");
/// # });
/// ```
#[derive(Clone, Debug)]
#[must_use = "limits do nothing until they are put on a stream, a socket or a scope"]
pub struct Idle {
    pub(super) timer: Timer,
    /// Whether a scope makes `timer` the current one inside it.
    passes_timer: bool,
    pub(super) window: Option<Duration>,
    pub(super) only: Option<Direction>,
    pub(super) min_rate: Option<MinRate>,
    total: Option<Duration>,
    total_at: Option<Instant>,
    pub(super) origin: Origin,
}

impl Idle {
    #[track_caller]
    pub(crate) fn new((timer, passes_timer): (Timer, bool), window: Option<Duration>) -> Idle {
        Idle {
            timer,
            passes_timer,
            window,
            only: None,
            min_rate: None,
            total: None,
            total_at: None,
            origin: Origin::caller(Limit::NONE),
        }
    }

    /// Adds a limit on the whole, however lively it is. `None` removes it.
    pub fn total(self, limit: impl Into<Option<Duration>>) -> Idle {
        let total = limit.into();
        Idle { total, ..self }
    }

    /// Adds a deadline for the whole. If there is a [`total`](Self::total) too, the earlier applies.
    pub fn total_at(self, when: impl IntoDeadline) -> Idle {
        let total_at = Instant::finite(ticks(when));
        Idle { total_at, ..self }
    }

    /// Makes the window one for reads alone. A write is no progress, so your own pings don't keep a
    /// dead peer connected, and it may wait for longer than the window. A total still covers both.
    ///
    /// Scopes ignore it. For a window on each direction, put one wrapper around another.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # let socket = futures::io::Cursor::new(Vec::<u8>::new());
    /// let socket = tickwheel::idle(Duration::from_secs(30)).reads_only().io(socket);
    /// let socket = tickwheel::idle(Duration::from_secs(120)).writes_only().io(socket);
    /// ```
    pub fn reads_only(self) -> Idle {
        let only = Some(Direction::Read);
        Idle { only, ..self }
    }

    /// Makes the window one for writes alone: the reverse of [`reads_only`](Self::reads_only), which
    /// it replaces. A stream or an HTTP body is only read, and refuses it: see [`sink`](Self::sink).
    pub fn writes_only(self) -> Idle {
        let only = Some(Direction::Write);
        Idle { only, ..self }
    }

    /// Cuts off a peer that trickles, and lets a steady one take as long as it needs.
    ///
    /// Bytes no longer start the window again: `n` of them give back `n / bytes_per_second` seconds
    /// of it, up to a whole one. Only waiting uses it up. So a peer at half the rate lasts at most two
    /// windows, and one at the rate survives if no gap reaches a window. The expiry is of kind
    /// [`Idle`](crate::ElapsedKind::Idle) if a whole window passed in silence, and otherwise
    /// [`Rate`](crate::ElapsedKind::Rate).
    ///
    /// It is for readers, writers and HTTP bodies, and needs a window. Streams, sinks and scopes have no
    /// bytes to count, and ignore it. A pause between two messages is waiting too, so on a connection that
    /// is kept alive put it on each body, or [`touch`](Watchdog::touch) as each message starts.
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{AsyncReadExt, StreamExt, TryStreamExt};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let trickle = tickwheel::interval(Duration::from_secs(4)).map(|_| Ok("x")).into_async_read();
    ///
    /// let mut upload = tickwheel::idle(Duration::from_secs(5)).min_rate(240).io(trickle);
    /// let error = upload.read_to_end(&mut Vec::new()).await.unwrap_err();
    /// assert_eq!(error.to_string(), "fell 5s behind the minimum rate");
    /// # });
    /// ```
    ///
    /// # Panics
    ///
    /// If `bytes_per_second` is zero.
    #[track_caller]
    pub fn min_rate(self, bytes_per_second: u64) -> Idle {
        let min_rate = Some(MinRate::new(bytes_per_second));
        Idle { min_rate, ..self }
    }

    /// Puts the limits on a `Stream`. If that is a `Sink` too, as a websocket is, so is the wrapper.
    ///
    /// # Panics
    ///
    /// If there is a window, and it is [for writes only](Self::writes_only).
    #[track_caller]
    pub fn stream<S>(&self, stream: S) -> IdleStream<S> {
        let refusal = "a stream is only read, so a `writes_only()` window would never act on it: \
                       use `sink` to limit its sends, or leave out `writes_only()`";
        IdleStream::new(stream, self.one_way_watchdog(Direction::Read, refusal))
    }

    /// Puts the limits on the sends of a `Sink`. If that is a `Stream` too, so is the wrapper.
    ///
    /// The window must be long enough for the sink's whole buffer to drain: see [`IdleSink`]. If you
    /// have the socket under the sink, put the limits on that with [`io`](Self::io) instead.
    ///
    /// ```
    /// use std::{io, time::Duration};
    /// use futures::{SinkExt, channel::mpsc};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let (sender, _never_reads) = mpsc::channel::<&str>(0);
    /// let mut sender = tickwheel::idle(Duration::from_secs(5)).sink(sender.sink_map_err(io::Error::other));
    /// assert_eq!(sender.send("hello").await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    /// # });
    /// ```
    ///
    /// # Panics
    ///
    /// If there is a window, and it is [for reads only](Self::reads_only).
    #[track_caller]
    pub fn sink<S>(&self, sink: S) -> IdleSink<S> {
        let refusal = "a sink is only written, so a `reads_only()` window would never act on it: \
                       use `stream` to limit what it receives, or leave out `reads_only()`";
        // It has no bytes to count, so under a rate every wait would add up for ever.
        let limits = Idle {
            min_rate: None,
            ..self.clone()
        };
        IdleSink::new(sink, limits.one_way_watchdog(Direction::Write, refusal))
    }

    /// A watchdog for a wrapper that has only this `direction`. If the window is for the other, then to
    /// have one, now or later, is a panic with the message `refusal`. It is for `tickwheel-hyper`.
    #[doc(hidden)]
    #[track_caller]
    pub fn one_way_watchdog(&self, direction: Direction, refusal: &'static str) -> Watchdog {
        let mut watchdog = self.watchdog();
        if self.only.is_some_and(|only| only != direction) {
            watchdog.refuse_windows(refusal);
        }
        watchdog
    }

    /// Puts the limits on a reader or writer of futures-io's. `tickwheel-tokio` has the same for
    /// tokio's traits.
    pub fn io<T>(&self, io: T) -> IdleIo<T> {
        IdleIo::new(io, self.watchdog())
    }

    /// The mechanism under the wrappers, to write another.
    pub fn watchdog(&self) -> Watchdog {
        Watchdog::new(self)
    }

    /// A block that expires when it hasn't been [touched](Activity::touch) for a window.
    ///
    /// The first window starts now. Unlike a wrapper's, it runs whatever the body is waiting for.
    /// The block's deadline is the total: [`current_deadline`](crate::current_deadline) includes
    /// that, and not the window.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let second = Duration::from_secs(1);
    /// let session = tickwheel::idle(2 * second).scope(async |activity| {
    ///     for _heartbeat in 0..10 {
    ///         tickwheel::sleep(second).await;
    ///         activity.touch();
    ///     }
    /// });
    /// assert_eq!(session.await, Ok(()));
    /// # });
    /// ```
    pub fn scope<F: Future>(&self, body: impl FnOnce(Activity) -> F) -> Timeout<F> {
        let timer = self.timer.local();
        let total = self.start_total();
        let kind = Kind::Idle(Window::start(&timer, Limit::new(self.window)));
        let origin = self.origin.with_limit(total.limit);
        Timeout::scope(
            (timer, self.passes_timer),
            total.when,
            origin,
            kind,
            |total| body(Activity(total)),
        )
    }

    pub(super) fn start_total(&self) -> Total {
        let (relative, absolute) = (
            Total::after(&self.timer, self.total),
            Total::at(self.total_at),
        );
        std::cmp::min_by_key(relative, absolute, |total| total.when)
    }
}

/// A total that has started.
#[derive(Clone, Copy, Debug)]
pub(super) struct Total {
    pub when: u64,
    pub limit: Limit,
}

impl Total {
    pub fn after(timer: &Timer, limit: Option<Duration>) -> Total {
        let limit = Limit::new(limit);
        let when = limit.end(|| timer.now());
        Total { when, limit }
    }

    pub fn at(when: impl IntoDeadline) -> Total {
        let (when, limit) = (ticks(when), Limit::NONE);
        Total { when, limit }
    }
}
