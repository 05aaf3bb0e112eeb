use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use futures_sink::Sink;

use super::Direction::Write;
use super::watchdog::{Step, Watchdog};

pin_project_lite::pin_project! {
    /// A sink under idle limits, from [`Idle::sink`](crate::Idle::sink).
    ///
    /// A send, flush or close that waits for a whole window fails with an `io::Error` of kind
    /// `TimedOut`, which has the [`Elapsed`](crate::Elapsed) inside. A close that needn't wait works
    /// even after the total.
    ///
    /// The wrapper can't see bytes go out. It sees only that an operation is ready, and many sinks aren't
    /// ready until their buffer is empty. So the window must be long enough for the peer to take the
    /// sink's **whole buffer**, which may hold thousands of items. If you have the socket, wrap that with
    /// [`Idle::io`](crate::Idle::io) instead and build the sink on top: there every byte is progress.
    ///
    /// Dropping a pending send and starting another doesn't restart the window. But a sink's buffer
    /// drains only while it is polled. So if the window runs out while nothing polls the sink, as when
    /// `select!` has dropped the send, the next send, flush or close gets a new window. That happens
    /// once for each wait, and only if the poll comes at least 20 ms after the window's end (1 ms in
    /// virtual time). A poll that comes sooner has what is left of the old window.
    ///
    /// A `Stream` passes through. Receiving is neither limited nor progress.
    #[derive(Debug)]
    #[must_use = "sinks do nothing unless they are polled"]
    pub struct IdleSink<S> {
        #[pin]
        inner: S,
        watchdog: Watchdog,
    }
}

impl<S> IdleSink<S> {
    pub(super) fn new(inner: S, watchdog: Watchdog) -> Self {
        IdleSink { inner, watchdog }
    }

    crate::wrapper_accessors!(S);

    fn poll_total(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.project()
            .watchdog
            .poll_total(Write, cx)
            .map_err(io::Error::from)
    }

    fn watch<E: From<io::Error>>(
        self: Pin<&mut Self>,
        step: Step,
        cx: &mut Context<'_>,
        operation: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<Result<(), E>>,
    ) -> Poll<Result<(), E>> {
        let this = self.project();
        let watched = this
            .watchdog
            .watch_step(Write, step, cx, |cx| operation(this.inner, cx));
        watched.map_err(io::Error::from)?
    }
}

impl<S: Sink<Item, Error: From<io::Error>>, Item> Sink<Item> for IdleSink<S> {
    type Error = S::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        ready!(self.as_mut().poll_total(cx))?;
        // A caller that has a new item at every wake never gets back to its flush in time to see it end.
        let this = self.as_mut().project();
        if this.watchdog.is_waiting_for(Write, Step::Flush) && this.inner.poll_flush(cx)?.is_ready()
        {
            this.watchdog.touch(Write);
        }
        self.watch(Step::Ready, cx, S::poll_ready)
    }

    fn start_send(self: Pin<&mut Self>, item: Item) -> Result<(), S::Error> {
        self.project().inner.start_send(item)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        ready!(self.as_mut().poll_total(cx))?;
        self.watch(Step::Flush, cx, S::poll_flush)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.watch(Step::Close, cx, S::poll_close)
    }
}

impl<S: Stream> Stream for IdleSink<S> {
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        self.project().inner.poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.inner.size_hint()
    }
}

impl<S: FusedStream> FusedStream for IdleSink<S> {
    fn is_terminated(&self) -> bool {
        self.inner.is_terminated()
    }
}
