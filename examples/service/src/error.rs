//! The response for each kind of failure.

use axum::BoxError;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tickwheel::{Elapsed, ElapsedKind};

pub struct Failure(BoxError);

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        // A spawned transaction may report the end before the request's own block does. Both give an
        // `Elapsed`, so the status is the same whichever is first.
        let status = match self.0.downcast_ref().map(Elapsed::kind) {
            Some(ElapsedKind::Cancelled) => StatusCode::SERVICE_UNAVAILABLE,
            Some(_) => StatusCode::GATEWAY_TIMEOUT,
            None => {
                eprintln!("a request failed: {:?}", self.0);
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        status.into_response()
    }
}
