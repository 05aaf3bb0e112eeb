//! Any future as a stream, a reader and an HTTP body, so that a wrapper can limit it.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use http_body::{Body, Frame};

/// It waits while its future does, and ends when that does.
pub struct Source<'a> {
    pub future: BoxFuture<'a, ()>,
    /// The future sets this to make the source give one item.
    pub has_item: Arc<AtomicBool>,
}

impl Stream for Source<'_> {
    type Item = ();

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<()>> {
        match self.future.poll_unpin(cx) {
            Poll::Ready(()) => Poll::Ready(None),
            Poll::Pending if self.has_item.swap(false, Relaxed) => Poll::Ready(Some(())),
            Poll::Pending => Poll::Pending,
        }
    }
}

impl futures::AsyncRead for Source<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        _: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let item = self.poll_next_unpin(cx);
        item.map(|item| Ok(usize::from(item.is_some())))
    }
}

impl Body for Source<'_> {
    type Data = &'static [u8];
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Infallible>>> {
        let item = self.poll_next_unpin(cx);
        item.map(|item| item.map(|()| Ok(Frame::data(&b"x"[..]))))
    }
}
