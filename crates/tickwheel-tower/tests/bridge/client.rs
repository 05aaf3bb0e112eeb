use std::cell::Cell;
use std::convert::Infallible;
use std::future::{pending, ready};
use std::io;
use std::time::Duration;

use futures::FutureExt;
use http::Request;
use tickwheel::{ManualClock, now, scope, sleep, timeout};
use tickwheel_tower::{ClientLayer, NoTimeLeft, grpc_timeout};
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::{SECOND, asking};

/// A client that answers with the `grpc-timeout` values that it would have sent.
fn echo() -> impl Service<Request<()>, Response = Vec<String>, Error = BoxError, Future: Send> {
    ClientLayer::new().layer(service_fn(|request: Request<()>| {
        let values = request.headers().get_all(grpc_timeout::NAME).iter();
        let texts = values.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        ready(Ok::<_, Infallible>(texts.collect()))
    }))
}

fn sent(budget: impl Into<Option<Duration>>, values: &[&str]) -> Vec<String> {
    let call = async { timeout(budget, echo().oneshot(asking(values))).await };
    ManualClock::new().block_on(call).unwrap().unwrap()
}

#[test]
fn it_writes_what_is_left_of_the_earliest_block() {
    let stage = async {
        sleep(2 * SECOND).await;
        timeout(60 * SECOND, echo().oneshot(asking(&[]))).await
    };
    let values = ManualClock::new().block_on(async { timeout(5 * SECOND, stage).await });
    assert_eq!(values.unwrap().unwrap().unwrap(), ["3000000u"]);
}

#[test]
fn it_shortens_a_header_and_never_lengthens_one() {
    assert_eq!(sent(5 * SECOND, &["1M"]), ["5000000u"]);
    assert_eq!(sent(5 * SECOND, &["2S"]), ["2S"]);
    assert_eq!(sent(None, &["2S"]), ["2S"]);
}

#[test]
fn several_values_become_the_least() {
    assert_eq!(sent(5 * SECOND, &["1M", "é", "2S", "3S"]), ["2S"]);
    assert_eq!(sent(SECOND, &["1M", "2S"]), ["1000000u"]);
}

#[test]
fn a_malformed_value_is_replaced_only_if_there_is_a_deadline() {
    assert_eq!(sent(5 * SECOND, &["soon"]), ["5000000u"]);
    assert_eq!(sent(None, &["soon"]), ["soon"]);
}

#[test]
fn with_no_deadline_it_writes_nothing() {
    assert!(sent(None, &[]).is_empty());
    assert!(sent(Duration::MAX, &[]).is_empty());
}

#[test]
fn an_idle_window_is_not_a_budget() {
    let values = ManualClock::new().block_on(async {
        let limits = tickwheel::idle(SECOND).total(9 * SECOND);
        limits.scope(|_| echo().oneshot(asking(&[]))).await
    });
    assert_eq!(values.unwrap().unwrap(), ["9000000u"]);
}

#[test]
fn with_no_time_left_it_sends_nothing_and_fails_at_once() {
    let calls = Cell::new(0);
    let mut client = ClientLayer::new().layer(service_fn(|_| {
        calls.set(calls.get() + 1);
        pending::<io::Result<()>>()
    }));
    let mut made_too_late = None;
    drop(scope(Duration::ZERO, |_| {
        made_too_late = Some(client.call(asking(&["1S"])));
        pending::<()>()
    }));

    for response in [made_too_late.unwrap(), client.call(asking(&["0m"]))] {
        let error = response.now_or_never().unwrap().unwrap_err();
        assert!(error.is::<NoTimeLeft>());
    }
    assert_eq!(calls.get(), 0);
}

#[test]
fn a_block_that_is_due_reports_first_so_a_retry_loop_ends() {
    ManualClock::new().block_on(async {
        let (start, mut failures) = (now(), 0);
        let retries = timeout(Duration::ZERO, async {
            while failures < 1000 && echo().oneshot(asking(&[])).await.is_err() {
                failures += 1;
            }
        });
        assert!(retries.await.is_err());
        assert_eq!((failures, now()), (0, start));
    });
}

#[test]
fn an_error_is_the_callers_before_the_deadline_and_the_blocks_at_it() {
    let failing_after = |delay| {
        let client = ClientLayer::new().layer(service_fn(async |_| {
            sleep(delay).await;
            Err::<(), _>(io::Error::other("broken"))
        }));
        let call = async { timeout(2 * SECOND, client.oneshot(asking(&[]))).await };
        ManualClock::new().block_on(call)
    };
    assert!(
        failing_after(SECOND)
            .unwrap()
            .unwrap_err()
            .is::<io::Error>()
    );
    assert!(failing_after(2 * SECOND).is_err());
}

#[test]
fn time_spent_waiting_for_readiness_is_taken_off() {
    let mut client = ServiceBuilder::new()
        .layer(ClientLayer::new())
        .concurrency_limit(1)
        .service_fn(async |request: Request<()>| {
            sleep(2 * SECOND).await;
            io::Result::Ok(request.headers()[grpc_timeout::NAME].clone())
        });
    let calls = async {
        let first = client.ready().await.unwrap().call(asking(&[]));
        futures::future::try_join(first, client.oneshot(asking(&[]))).await
    };
    let values = ManualClock::new().block_on(async { timeout(5 * SECOND, calls).await });
    let (first, second) = values.unwrap().unwrap();
    assert_eq!([first, second], ["5000000u", "3000000u"]);
}

#[test]
fn a_deadline_in_the_extensions_crosses_a_buffer_and_counts_the_queue() {
    let (buffer, worker) = tower::buffer::Buffer::pair(echo(), 1);
    let call = async |deadline| {
        let mut request = asking(&[]);
        request.extensions_mut().insert(deadline);
        buffer.oneshot(request).await
    };
    let (values, ()) = ManualClock::new().block_on(async {
        let late_worker = sleep(2 * SECOND).then(|()| worker);
        futures::future::join(scope(5 * SECOND, call), late_worker).await
    });
    assert_eq!(values.unwrap().unwrap(), ["3000000u"]);
}

/// Whether a clone of a client that allows one call is ready, after another had no time left.
fn has_room_after_no_time_left<S>(mut client: S) -> bool
where
    S: Service<Request<()>, Response = (), Error = BoxError> + Clone,
{
    ManualClock::new().block_on(async {
        let call = client.ready().await.unwrap().call(asking(&["0n"]));
        assert!(call.await.unwrap_err().is::<NoTimeLeft>());
        client.clone().ready().now_or_never().is_some()
    })
}

#[test]
fn a_concurrency_limit_gets_its_permit_back_only_outside_the_layer() {
    let send = service_fn(|_: Request<()>| ready(Ok::<(), Infallible>(())));
    let outside = ServiceBuilder::new()
        .concurrency_limit(1)
        .layer(ClientLayer::new());
    assert!(has_room_after_no_time_left(outside.service(send)));
    let inside = ServiceBuilder::new()
        .layer(ClientLayer::new())
        .concurrency_limit(1);
    assert!(!has_room_after_no_time_left(inside.service(send)));
}
