//! Idle limits on tokio's I/O traits.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tickwheel::Direction::{Read, Write};
use tickwheel::{Idle, Watchdog};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

/// Gives [`Idle`] a method for tokio's I/O traits.
pub trait IdleExt: sealed::Sealed {
    /// Puts the limits on a reader or writer of tokio's.
    fn tokio_io<T>(&self, io: T) -> IdleIo<T>;
}

impl IdleExt for Idle {
    fn tokio_io<T>(&self, inner: T) -> IdleIo<T> {
        let watchdog = self.watchdog();
        IdleIo { inner, watchdog }
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for tickwheel::Idle {}
}

pin_project_lite::pin_project! {
    /// A reader or writer of tokio's under idle limits, from [`IdleExt::tokio_io`].
    ///
    /// It behaves as [`tickwheel::IdleIo`] does. For halves that keep each other alive, wrap first
    /// and then use `tokio::io::split`.
    #[derive(Debug)]
    pub struct IdleIo<T> {
        #[pin]
        inner: T,
        watchdog: Watchdog,
    }
}

impl<T> IdleIo<T> {
    tickwheel::wrapper_accessors!(T);
}

impl<T: AsyncRead> AsyncRead for IdleIo<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.project();
        (this.watchdog).watch(Read, cx, |cx| this.inner.poll_read(cx, buf))?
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

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.project();
        this.watchdog.check_total()?;
        (this.watchdog).watch_wait(Write, cx, |cx| this.inner.poll_flush(cx))?
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.project();
        (this.watchdog).watch_wait(Write, cx, |cx| this.inner.poll_shutdown(cx))?
    }
}
