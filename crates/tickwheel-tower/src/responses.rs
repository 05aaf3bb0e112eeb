//! Ready-made responses to an expiry.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use tickwheel::Elapsed;

/// For [`ServerLayer::new`](crate::ServerLayer::new): HTTP 504, with an empty body.
pub fn gateway_timeout<B: Default>(_: Elapsed) -> Response<B> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::GATEWAY_TIMEOUT;
    response
}

/// For [`ServerLayer::new`](crate::ServerLayer::new): gRPC's `DEADLINE_EXCEEDED`, as a
/// trailers-only response, which is HTTP 200 with the status in its headers and no body.
pub fn grpc_deadline_exceeded<B: Default>(_: Elapsed) -> Response<B> {
    let mut response = Response::default();
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert("grpc-status", HeaderValue::from_static("4"));
    headers.insert("grpc-message", HeaderValue::from_static("deadline expired"));
    response
}
