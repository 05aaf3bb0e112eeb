use std::io::{self, IoSlice, IoSliceMut};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::{AsyncBufRead, AsyncRead, AsyncWrite};

use super::Direction::Read;
use super::Watchdog;

pin_project_lite::pin_project! {
    /// A reader or writer under idle limits, from [`Idle::io`](crate::Idle::io).
    ///
    /// An expiry is an error of kind `TimedOut` with the [`Elapsed`](crate::Elapsed) inside, and
    /// loses no byte that had been read. A close that needn't wait works even after the total.
    /// [`Watchdog`] has the rules. Wrap first and split afterwards, so that progress on either half
    /// counts for both. The end of the stream, or an error, counts once, however often it is read.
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
        self.transfer(Read, cx, |io, cx| io.poll_read(cx, buf))
    }

    fn poll_read_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &mut [IoSliceMut<'_>],
    ) -> Poll<io::Result<usize>> {
        self.transfer(Read, cx, |io, cx| io.poll_read_vectored(cx, bufs))
    }
}

crate::__idle_io_impls!(poll_close);
