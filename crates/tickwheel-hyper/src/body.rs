//! Idle limits on HTTP bodies.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};
use hyper::body::Buf;
use tickwheel::Direction::Read;
use tickwheel::{Idle, Watchdog};

/// Gives [`Idle`] a method for HTTP bodies.
pub trait IdleBodyExt: sealed::Sealed {
    /// Puts the limits on the body of a request or a response.
    ///
    /// # Panics
    ///
    /// If the window is [`writes_only`](Idle::writes_only): a body is only read, even one that is sent.
    #[track_caller]
    fn body<B>(&self, body: B) -> IdleBody<B>;
}

impl IdleBodyExt for Idle {
    fn body<B>(&self, inner: B) -> IdleBody<B> {
        let refusal = "a body is only read, so a `writes_only()` window would never act on it: \
                       put that window on the socket, or leave out `writes_only()`";
        IdleBody {
            inner,
            watchdog: self.one_way_watchdog(Read, refusal),
            ended: false,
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
    /// The window runs only while the reader waits for a frame. Every frame starts it again, unless
    /// there is a [minimum rate](Idle::min_rate), which counts the bytes of data.
    ///
    /// When a limit expires it yields one error, which downcasts to [`Elapsed`](tickwheel::Elapsed),
    /// and then ends. No frame is lost: the rest are still in the [body inside](Self::into_inner).
    #[derive(Debug)]
    pub struct IdleBody<B> {
        #[pin]
        inner: B,
        watchdog: Watchdog,
        ended: bool,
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
        let mut this = self.project();
        if *this.ended {
            return Poll::Ready(None);
        }
        // A body that has all been read is complete, however late the reader asks for its end. It is
        // still polled: one that was reset may also say that it is at its end, and has an error to give.
        let ignores_total = this.watchdog.total_deadline().is_some() && this.inner.is_end_stream();
        let next = |cx: &mut Context<'_>| this.inner.as_mut().poll_frame(cx);
        let watched = ready!(if ignores_total {
            this.watchdog.watch_wait(Read, cx, next)
        } else {
            this.watchdog.watch_bytes(Read, cx, next, data_length)
        });
        *this.ended = matches!(watched, Ok(None) | Err(_));
        // A reader needn't poll again after an error, or after the frame that it is told is the last.
        if !matches!(watched, Ok(Some(Ok(_)))) || this.inner.is_end_stream() {
            this.watchdog.stop();
        }
        Poll::Ready(match watched {
            Ok(frame) => frame.map(|frame| frame.map_err(Into::into)),
            Err(elapsed) => Some(Err(elapsed.into())),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.ended || self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.ended {
            SizeHint::with_exact(0)
        } else {
            self.inner.size_hint()
        }
    }
}

fn data_length<D: Buf, E>(polled: &Option<Result<Frame<D>, E>>) -> usize {
    match polled {
        Some(Ok(frame)) => frame.data_ref().map_or(0, Buf::remaining),
        _ => 0,
    }
}
