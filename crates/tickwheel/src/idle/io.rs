use std::io::{self, IoSlice, IoSliceMut};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::{AsyncBufRead, AsyncRead, AsyncWrite};

use super::Direction::{Read, Write};
use super::Watchdog;

pin_project_lite::pin_project! {
    /// A reader or writer under idle limits, from [`Idle::io`](crate::Idle::io).
    ///
    /// An expiry is an error of kind `TimedOut` with the [`Elapsed`](crate::Elapsed) inside, and
    /// loses no byte that had been read. A close that needn't wait works even after the total.
    /// [`Watchdog`] has the rules. Wrap first and split afterwards, so that progress on either half
    /// counts for both.
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::AsyncReadExt;
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// # let socket = &b"hello"[..];
    /// let mut socket = tickwheel::idle(Duration::from_secs(30)).io(socket);
    /// let mut text = String::new();
    /// socket.read_to_string(&mut text).await.unwrap();
    /// assert_eq!(text, "hello");
    /// # });
    /// ```
    #[derive(Debug)]
    pub struct IdleIo<T> {
        #[pin]
        inner: T,
        watchdog: Watchdog,
    }
}

impl<T> IdleIo<T> {
    pub(super) fn new(inner: T, watchdog: Watchdog) -> Self {
        IdleIo { inner, watchdog }
    }

    crate::wrapper_accessors!(T);
}

impl<T: AsyncRead> AsyncRead for IdleIo<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.project();
        (this.watchdog).watch(Read, cx, |cx| this.inner.poll_read(cx, buf))?
    }

    fn poll_read_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &mut [IoSliceMut<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.project();
        (this.watchdog).watch(Read, cx, |cx| this.inner.poll_read_vectored(cx, bufs))?
    }
}

impl<T: AsyncBufRead> AsyncBufRead for IdleIo<T> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.project();
        this.watchdog.check_total()?;
        (this.watchdog).watch_wait(Read, cx, |cx| this.inner.poll_fill_buf(cx))?
    }

    fn consume(self: Pin<&mut Self>, amount: usize) {
        let this = self.project();
        if amount > 0 {
            this.watchdog.touch(Read);
        }
        this.inner.consume(amount);
    }
}

impl<T: AsyncWrite> AsyncWrite for IdleIo<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.project();
        (this.watchdog).watch(Write, cx, |cx| this.inner.poll_write(cx, buf))?
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.project();
        (this.watchdog).watch(Write, cx, |cx| this.inner.poll_write_vectored(cx, bufs))?
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.project();
        this.watchdog.check_total()?;
        (this.watchdog).watch_wait(Write, cx, |cx| this.inner.poll_flush(cx))?
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.project();
        (this.watchdog).watch_wait(Write, cx, |cx| this.inner.poll_close(cx))?
    }
}
