//! Idle limits on HTTP bodies.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};
use tickwheel::{Direction, Idle, Watchdog};

/// Gives [`Idle`] a method for HTTP bodies.
pub trait IdleBodyExt: sealed::Sealed {
    /// Puts the limits on the body of a request or a response.
    fn body<B>(&self, body: B) -> IdleBody<B>;
}

impl IdleBodyExt for Idle {
    fn body<B>(&self, inner: B) -> IdleBody<B> {
        IdleBody {
            inner,
            watchdog: self.watchdog(),
            expired: false,
        }
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for tickwheel::Idle {}
}

pin_project_lite::pin_project! {
    /// A [`Body`] under idle limits, from [`IdleBodyExt::body`].
    ///
    /// Every frame is progress, and the window runs only while the reader waits for one. When a
    /// limit expires it yields one error, which downcasts to [`Elapsed`](tickwheel::Elapsed), and
    /// then ends. No frame is lost: the rest are still in the [body inside](Self::into_inner).
    #[derive(Debug)]
    pub struct IdleBody<B> {
        #[pin]
        inner: B,
        watchdog: Watchdog,
        expired: bool,
    }
}

impl<B> IdleBody<B> {
    tickwheel::wrapper_accessors!(B);
}

impl<B> Body for IdleBody<B>
where
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
{
    type Data = B::Data;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, Self::Error>>> {
        let this = self.project();
        // A body that has all been read is complete, however late the reader asks for its end.
        if *this.expired || this.inner.is_end_stream() {
            return Poll::Ready(None);
        }
        let next = |cx: &mut Context<'_>| this.inner.poll_frame(cx).map_err(Into::into);
        let watched = ready!(this.watchdog.watch(Direction::Read, cx, next));
        *this.expired = watched.is_err();
        Poll::Ready(watched.unwrap_or_else(|elapsed| Some(Err(elapsed.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
