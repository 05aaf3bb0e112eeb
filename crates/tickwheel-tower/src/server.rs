//! Running each request in a block.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use http::{HeaderMap, Request, Response};
use tickwheel::{Deadline, Elapsed, Instant, Timeout};
use tower_layer::Layer;
use tower_service::Service;

use crate::grpc_timeout;

/// Runs each request in a block, whose limit is the lesser of a cap and the request's
/// `grpc-timeout` header.
///
/// - With only one of the two, that is the limit. With neither there is none, until the handler
///   sets one. A malformed value is ignored, and of several the least counts.
/// - Any caller can force an expiry with a tiny value, unless there is a [floor](Self::floor) or the
///   header is [ignored](Self::ignore_header).
/// - The block is on the current timer. It starts at `call`, encloses the inner service's `call`,
///   and ends with the response's head: it covers neither `poll_ready` nor a streaming body.
/// - Handlers see it as [`current_deadline`](tickwheel::current_deadline). Its
///   [`Deadline`](tickwheel::Deadline) is in the request's extensions, and can be rescheduled, even
///   past the cap. Under two of these layers the extension is the inner one's.
/// - As in any block, a limit of zero lets the handler run to its first wait.
/// - The caller has gone once the header's time is up. From then on the block expires by the clock, with
///   no allowance for overload, so that tonic's timer on the same header can't answer `CANCELLED` first.
/// - An expiry drops the handler, after any [clean-up](tickwheel::interruptible), and is a response, so the
///   service keeps its error type.
#[derive(Clone)]
pub struct ServerLayer<R> {
    cap: Option<Duration>,
    floor: Duration,
    ignores_header: bool,
    on_expiry: R,
}

impl<R> ServerLayer<R> {
    /// Gives a request at most `cap`, where `None` is no cap, and answers an expiry with
    /// `on_expiry`: [`gateway_timeout`](crate::gateway_timeout),
    /// [`grpc_deadline_exceeded`](crate::grpc_deadline_exceeded), or a function of your own.
    ///
    /// ```
    /// use std::time::Duration;
    /// use axum::{Router, http::StatusCode, response::IntoResponse, routing::get};
    /// use tickwheel_tower::ServerLayer;
    ///
    /// let layer = ServerLayer::new(Duration::from_secs(30), |elapsed| {
    ///     (StatusCode::SERVICE_UNAVAILABLE, elapsed.to_string()).into_response()
    /// });
    /// let app: Router = Router::new().route("/", get("hello")).layer(layer);
    /// ```
    pub fn new<B>(cap: impl Into<Option<Duration>>, on_expiry: R) -> Self
    where
        R: Fn(Elapsed) -> Response<B> + Clone,
    {
        ServerLayer {
            cap: cap.into(),
            floor: Duration::ZERO,
            ignores_header: false,
            on_expiry,
        }
    }

    /// Takes a header that asks for less than `floor` as asking for `floor`. The cap still wins.
    ///
    /// Without one, `grpc-timeout: 1n` gets a 504 from any handler that waits, and a proxy that counts
    /// those may take a healthy host out of service. Choose a time in which a healthy request is
    /// answered. The request keeps its header as it came.
    ///
    /// ```
    /// use std::time::Duration;
    /// use axum::{Router, routing::get};
    /// use tickwheel_tower::{ServerLayer, gateway_timeout};
    ///
    /// let layer = ServerLayer::new(Duration::from_secs(30), gateway_timeout);
    /// let app: Router = Router::new()
    ///     .route("/", get("hello"))
    ///     .layer(layer.floor(Duration::from_secs(1)));
    /// ```
    #[must_use]
    pub fn floor(self, floor: Duration) -> Self {
        ServerLayer { floor, ..self }
    }

    /// Gives every request the cap, whatever its header says. It is for a server that faces the public,
    /// whose callers should have no say in its deadlines. The request keeps its header as it came.
    #[must_use]
    pub fn ignore_header(self) -> Self {
        ServerLayer {
            ignores_header: true,
            ..self
        }
    }

    /// How long the caller is taken to wait; `None` if it doesn't say, or has no say.
    fn asked(&self, headers: &HeaderMap) -> Option<Duration> {
        if self.ignores_header {
            return None;
        }
        grpc_timeout::shortest(headers).map(|(limit, _)| limit.max(self.floor))
    }
}

impl<S, R: Clone> Layer<S> for ServerLayer<R> {
    type Service = ServerService<S, R>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        ServerService { inner, layer }
    }
}

/// The service from [`ServerLayer`].
#[derive(Clone)]
pub struct ServerService<S, R> {
    inner: S,
    layer: ServerLayer<R>,
}

impl<S, R, In, Out> Service<Request<In>> for ServerService<S, R>
where
    S: Service<Request<In>, Response = Response<Out>>,
    R: Fn(Elapsed) -> Response<Out> + Clone,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = ServerFuture<S::Future, R>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let asked = self.layer.asked(request.headers());
        let limit = asked.into_iter().chain(self.layer.cap).min();
        let mut caller = None;
        let block = tickwheel::scope(limit, |deadline| {
            caller = asked.map(|asked| Caller::new(deadline.clone(), asked, limit));
            request.extensions_mut().insert(deadline);
            self.inner.call(request)
        });
        let on_expiry = self.layer.on_expiry.clone();
        ServerFuture {
            block,
            caller,
            on_expiry,
        }
    }
}

/// A caller that has said how long it waits. Until it leaves, the block allows for a stall as usual.
struct Caller {
    deadline: Deadline,
    leaves_at: Instant,
}

impl Caller {
    fn new(deadline: Deadline, asked: Duration, limit: Option<Duration>) -> Caller {
        let with_the_block = deadline.when().filter(|_| limit == Some(asked));
        let leaves_at = with_the_block.unwrap_or_else(|| deadline.timer().now() + asked);
        Caller {
            deadline,
            leaves_at,
        }
    }

    /// Whether it has left, and the block's deadline has passed too.
    fn has_left_an_overdue_block(&self) -> bool {
        let now = self.deadline.timer().now();
        self.leaves_at <= now && self.deadline.when().is_some_and(|when| when <= now)
    }
}

pin_project_lite::pin_project! {
    /// The future from [`ServerService`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct ServerFuture<F, R> {
        #[pin]
        block: Timeout<F>,
        caller: Option<Caller>,
        on_expiry: R,
    }
}

impl<F, R, B, E> Future for ServerFuture<F, R>
where
    F: Future<Output = Result<Response<B>, E>>,
    R: Fn(Elapsed) -> Response<B>,
{
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        let mut polled = this.block.as_mut().poll(cx);
        // tonic starts its timer after our `call`, and polls it only after our future. So we answer first
        // if we don't return `Pending` once the caller has left.
        let caller = this.caller.as_ref();
        if polled.is_pending() && caller.is_some_and(Caller::has_left_an_overdue_block) {
            // In a single poll with a no-op waker, as by `now_or_never`, a block goes by the clock and is
            // never made to yield. A checkpoint in its body would only do the first.
            polled = this
                .block
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()));
            if polled.is_pending() {
                // A shield or a clean-up holds it, and must wake the real task.
                polled = this.block.poll(cx);
            }
        }
        polled.map(|outcome| outcome.unwrap_or_else(|elapsed| Ok((this.on_expiry)(elapsed))))
    }
}

// A function is not `Debug`, so these can't be derived.

impl<R> fmt::Debug for ServerLayer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerLayer")
            .field("cap", &self.cap)
            .field("floor", &self.floor)
            .field("ignores_header", &self.ignores_header)
            .finish_non_exhaustive()
    }
}

impl<S: fmt::Debug, R> fmt::Debug for ServerService<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerService")
            .field("inner", &self.inner)
            .field("layer", &self.layer)
            .finish()
    }
}

impl<F, R> fmt::Debug for ServerFuture<F, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServerFuture").field(&self.block).finish()
    }
}
