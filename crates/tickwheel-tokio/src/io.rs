//! Idle limits on tokio's I/O traits.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tickwheel::Direction::Read;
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
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.transfer(Read, cx, |io, cx| {
            let room = buf.remaining();
            let read = io.poll_read(cx, buf);
            read.map_ok(|()| room.saturating_sub(buf.remaining()))
        });
        read.map_ok(drop)
    }
}

tickwheel::__idle_io_impls!(
    poll_shutdown,
    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }
);
