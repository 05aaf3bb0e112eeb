//! The header and the layers: alone in virtual time, and with axum and tonic over loopback.

mod budgets;
mod client;
mod grpc_streams;
mod header;
mod rollback;
mod server;
mod with_axum;
mod with_tonic;

use std::time::Duration;

use http::{HeaderValue, Request};
use tickwheel_tower::grpc_timeout;

const SECOND: Duration = Duration::from_secs(1);

/// A request with one `grpc-timeout` header for each of `values`.
fn asking(values: &[&str]) -> Request<()> {
    let mut request = Request::new(());
    for value in values {
        let value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
        request.headers_mut().append(grpc_timeout::NAME, value);
    }
    request
}

fn time_left() -> Option<Duration> {
    tickwheel::current_deadline().map(|when| when - tickwheel::now())
}
