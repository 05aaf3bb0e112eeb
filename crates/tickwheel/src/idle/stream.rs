use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use futures_sink::Sink;

use super::{Direction, Watchdog};
use crate::time::Elapsed;

pin_project_lite::pin_project! {
    /// A stream under idle limits, from [`Idle::stream`](crate::Idle::stream).
    ///
    /// When a limit expires it yields [`Elapsed`] once, and then ends. No item is lost: the rest
    /// are still in the [stream inside](Self::into_inner).
    ///
    /// A `Sink` passes through. Sending is neither limited nor progress, so your own pings don't keep
    /// a dead peer connected, and a goodbye can still be sent after an expiry. To limit sends, wrap it
    /// in [`Idle::sink`](crate::Idle::sink) too.
    #[derive(Debug)]
    #[must_use = "streams do nothing unless they are polled"]
    pub struct IdleStream<S> {
        #[pin]
        inner: S,
        watchdog: Watchdog,
        ended: bool,
    }
}

impl<S> IdleStream<S> {
    pub(super) fn new(inner: S, watchdog: Watchdog) -> Self {
        IdleStream {
            inner,
            watchdog,
            ended: false,
        }
    }

    crate::wrapper_accessors!(S);
}

impl<S: Stream> Stream for IdleStream<S> {
    type Item = Result<S::Item, Elapsed>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        if *this.ended {
            return Poll::Ready(None);
        }
        let next = |cx: &mut Context<'_>| this.inner.poll_next(cx);
        let last = match ready!(this.watchdog.watch(Direction::Read, cx, next)) {
            Ok(Some(item)) => return Poll::Ready(Some(Ok(item))),
            Ok(None) => None,
            Err(elapsed) => Some(Err(elapsed)),
        };
        *this.ended = true;
        this.watchdog.stop();
        Poll::Ready(last)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        if self.ended {
            return (0, Some(0));
        }
        (0, self.inner.size_hint().1.and_then(|n| n.checked_add(1)))
    }
}

impl<S: Stream> FusedStream for IdleStream<S> {
    fn is_terminated(&self) -> bool {
        self.ended
    }
}

impl<S: Sink<Item>, Item> Sink<Item> for IdleStream<S> {
    type Error = S::Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.project().inner.poll_ready(cx)
    }

    fn start_send(self: Pin<&mut Self>, item: Item) -> Result<(), S::Error> {
        self.project().inner.start_send(item)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.project().inner.poll_flush(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.project().inner.poll_close(cx)
    }
}
