//! Passing the time that is left on to the next service.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::Request;
use tickwheel::{Checkpoint, Deadline};
use tower_layer::Layer;
use tower_service::Service;

use crate::grpc_timeout;

type BoxError = Box<dyn Error + Send + Sync>;

/// Writes the time that is left into each request's `grpc-timeout` header.
///
/// - That is the time until [`current_deadline`](tickwheel::current_deadline), or until a
///   [`Deadline`] in the request's extensions if that is earlier. The extension reaches where a
///   block doesn't, such as the task behind a `Buffer`.
/// - A header that is there is never lengthened, and the least of several is kept. With no deadline
///   and no well-formed header the request is unchanged.
/// - If no time is left, the request isn't sent and fails at once, with [`NoTimeLeft`]. The inner
///   service isn't called, and keeps what its `poll_ready` reserved until its next call or its drop.
///   So put a concurrency limit outside this layer, where the failed call gives the permit back.
/// - If a call fails while an enclosing block is due, that block reports the expiry and the caller
///   never sees the error, as with nested blocks. So a retry loop ends, and tonic's own timer doesn't
///   turn the expiry into `CANCELLED`.
/// - The time is read at `call`, after `poll_ready`. What passes between then and the send is not
///   taken off, so put this layer inside any that queues or retries.
/// - It sets no deadline of its own: the enclosing block ends the wait.
/// - In gRPC the header limits the whole call, so a server ends a **stream** at that time, long after
///   the block that opened it has returned. To limit only the opening, hide the block from this layer:
///   `timeout(limit, detach(client.subscribe(request)))`, with [`detach`](tickwheel::detach).
///
/// Errors are boxed, as in tower's own layers, and downcast to what the inner service gave.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ClientLayer;

impl ClientLayer {
    /// The layer, which has no settings.
    pub const fn new() -> ClientLayer {
        ClientLayer
    }
}

impl<S> Layer<S> for ClientLayer {
    type Service = ClientService<S>;

    fn layer(&self, inner: S) -> ClientService<S> {
        ClientService { inner }
    }
}

/// The service from [`ClientLayer`].
#[derive(Clone, Debug)]
pub struct ClientService<S> {
    inner: S,
}

impl<S, B> Service<Request<B>> for ClientService<S>
where
    S: Service<Request<B>, Error: Into<BoxError>>,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = ClientFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let (response, error) = match write_header(&mut request) {
            Ok(()) => (Some(self.inner.call(request)), None),
            Err(error) => (None, Some(error.into())),
        };
        ClientFuture {
            response,
            error,
            checkpoint: tickwheel::checkpoint(),
        }
    }
}

fn time_left<B>(request: &Request<B>) -> Option<Duration> {
    let enclosing = tickwheel::current_deadline().map(|when| when - tickwheel::now());
    let carried = request.extensions().get().and_then(Deadline::remaining);
    enclosing.into_iter().chain(carried).min()
}

fn write_header<B>(request: &mut Request<B>) -> Result<(), NoTimeLeft> {
    let (limit, value) = match (
        grpc_timeout::shortest(request.headers()),
        time_left(request),
    ) {
        (Some((asked, value)), left) if left.is_none_or(|left| asked <= left) => {
            (asked, value.clone())
        }
        (_, Some(left)) => (left, grpc_timeout::encode(left)),
        (_, None) => return Ok(()),
    };
    if limit.is_zero() {
        return Err(NoTimeLeft);
    }
    request.headers_mut().insert(grpc_timeout::NAME, value);
    Ok(())
}

pin_project_lite::pin_project! {
    /// The future from [`ClientService`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct ClientFuture<F> {
        // `None` once the call has failed.
        #[pin]
        response: Option<F>,
        error: Option<BoxError>,
        // Lets an enclosing block that is due report its expiry in place of the error.
        checkpoint: Checkpoint,
    }
}

impl<F, T, E> Future for ClientFuture<F>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(response) = this.response.as_mut().as_pin_mut() {
            match ready!(response.poll(cx)) {
                Ok(response) => return Poll::Ready(Ok(response)),
                Err(error) => *this.error = Some(error.into()),
            }
            this.response.set(None);
        }
        ready!(Pin::new(this.checkpoint).poll(cx));
        let error = this.error.take();
        Poll::Ready(Err(error.expect("polled after it had returned")))
    }
}

impl<F> fmt::Debug for ClientFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientFuture").finish_non_exhaustive()
    }
}

/// [`ClientLayer`] didn't send a request, because its time had run out.
///
/// tonic doesn't know this error, and gives it as the source of an `UNKNOWN` status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NoTimeLeft;

impl fmt::Display for NoTimeLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the request was not sent: its deadline had already expired")
    }
}

impl Error for NoTimeLeft {}
