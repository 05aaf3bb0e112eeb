use std::convert::Infallible;
use std::future::{pending, ready};
use std::time::Duration;

use futures::FutureExt;
use http::{Request, Response, StatusCode};
use tickwheel::{Deadline, Elapsed, ManualClock, current_deadline, now, sleep};
use tickwheel_tower::{ServerLayer, gateway_timeout, grpc_deadline_exceeded};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::{SECOND, asking, time_left};

type Outcome<B = ()> = Result<Response<B>, Infallible>;

/// The limit that the inner service sees in its `call`, before any poll.
fn limit(cap: impl Into<Option<Duration>>, values: &[&str]) -> Option<Duration> {
    let inner = service_fn(|_| ready(Outcome::Ok(Response::new(time_left()))));
    let service = ServerLayer::new(cap, gateway_timeout).layer(inner);
    let response = ManualClock::new().block_on(service.oneshot(asking(values)));
    response.unwrap().into_body()
}

/// The status, and how long it took, under a cap of five seconds.
fn run(values: &[&str], handler: impl AsyncFn(Deadline)) -> (StatusCode, Duration) {
    let inner = service_fn(async |mut request: Request<()>| {
        handler(request.extensions_mut().remove().unwrap()).await;
        Outcome::Ok(Response::new(()))
    });
    let service = ServerLayer::new(5 * SECOND, gateway_timeout).layer(inner);
    ManualClock::new().block_on(async {
        let start = now();
        let response = service.oneshot(asking(values)).await.unwrap();
        (response.status(), now() - start)
    })
}

#[test]
fn the_limit_is_the_lesser_of_the_cap_and_the_header() {
    assert_eq!(limit(5 * SECOND, &["2S"]), Some(2 * SECOND));
    assert_eq!(limit(5 * SECOND, &["1M"]), Some(5 * SECOND));
}

#[test]
fn either_alone_is_the_limit_and_with_neither_there_is_none() {
    assert_eq!(limit(5 * SECOND, &[]), Some(5 * SECOND));
    assert_eq!(limit(None, &["2S"]), Some(2 * SECOND));
    assert_eq!(limit(None, &[]), None);
}

#[test]
fn a_malformed_header_leaves_the_cap() {
    for value in ["", "2", "2s", "-2S", "000000002S", "2é", "1S, 2S"] {
        assert_eq!(limit(5 * SECOND, &[value]), Some(5 * SECOND), "{value}");
        assert_eq!(limit(None, &[value]), None, "{value}");
    }
}

#[test]
fn the_least_of_several_values_counts() {
    assert_eq!(limit(None, &["3S", "soon", "1S", "2S"]), Some(SECOND));
}

#[test]
fn the_longest_value_means_never() {
    assert_eq!(limit(None, &["99999999H"]), None);
    assert_eq!(limit(5 * SECOND, &["99999999H"]), Some(5 * SECOND));
}

#[test]
fn a_handler_is_answered_for_at_its_deadline_and_not_before() {
    let expired = (StatusCode::GATEWAY_TIMEOUT, 2 * SECOND);
    assert_eq!(run(&["2S"], async |_| pending().await), expired);
    let in_time = run(&["2S"], async |_| sleep(SECOND).await);
    assert_eq!(in_time, (StatusCode::OK, SECOND));
}

#[test]
fn zero_lets_a_handler_run_to_its_first_wait() {
    assert_eq!(run(&["0n"], async |_| ()).0, StatusCode::OK);
    let expired = (StatusCode::GATEWAY_TIMEOUT, Duration::ZERO);
    assert_eq!(run(&["0n"], async |_| sleep(SECOND).await), expired);
}

#[test]
fn the_extension_is_the_blocks_live_deadline() {
    let outcome = run(&[], async |deadline| {
        assert_eq!(deadline.when(), current_deadline());
        deadline.reschedule_in(60 * SECOND).unwrap();
        pending().await
    });
    assert_eq!(outcome, (StatusCode::GATEWAY_TIMEOUT, 60 * SECOND));
}

#[test]
fn the_limit_starts_at_the_call() {
    let inner = service_fn(|_| pending::<Outcome>());
    let mut service = ServerLayer::new(5 * SECOND, gateway_timeout).layer(inner);
    ManualClock::new().block_on(async {
        let start = now();
        let response = service.call(asking(&[]));
        sleep(3 * SECOND).await;
        response.await.unwrap();
        assert_eq!(now() - start, 5 * SECOND);
    });
}

#[test]
fn the_user_chooses_the_response() {
    let note = String::from("sorry");
    let layer = ServerLayer::new(SECOND, |elapsed| {
        Response::new(format!("{note}: {elapsed}"))
    });
    let service = layer.layer(service_fn(|_| pending::<Outcome<String>>()));
    let response = ManualClock::new().block_on(service.oneshot(asking(&[])));
    assert_eq!(response.unwrap().body(), "sorry: deadline expired");
}

#[test]
fn the_inner_services_error_passes_through() {
    let inner = service_fn(|_| ready(Err::<Response<()>, _>("broken")));
    let service = ServerLayer::new(SECOND, grpc_deadline_exceeded).layer(inner);
    let outcome = ManualClock::new().block_on(service.oneshot(asking(&[])));
    assert_eq!(outcome.unwrap_err(), "broken");
}

#[test]
fn readiness_is_the_inner_services_and_an_expiry_frees_it() {
    let mut first = ServiceBuilder::new()
        .layer(ServerLayer::new(SECOND, gateway_timeout))
        .concurrency_limit(1)
        .service_fn(|_: Request<()>| pending::<Outcome>());
    let mut second = first.clone();
    ManualClock::new().block_on(async {
        let mut response = std::pin::pin!(first.ready().await.unwrap().call(asking(&[])));
        assert!(second.ready().now_or_never().is_none());
        (&mut response).await.unwrap();
        assert!(second.ready().now_or_never().is_some());
    });
}

type Plain = ServerLayer<fn(Elapsed) -> Response<()>>;

/// How long a handler that never answers is given.
fn patience(layer: Plain, values: &[&str]) -> Duration {
    let inner = service_fn(|request: Request<()>| {
        assert_eq!(request.headers(), asking(values).headers());
        pending::<Outcome>()
    });
    ManualClock::new().block_on(async {
        let start = now();
        layer.layer(inner).oneshot(asking(values)).await.unwrap();
        now() - start
    })
}

#[test]
fn a_floor_raises_a_short_header_and_never_passes_the_cap() {
    let floored = |floor| Plain::new(5 * SECOND, gateway_timeout).floor(floor);
    for values in [&["1n"][..], &["0n"], &["3S", "1n"], &["2S"]] {
        assert_eq!(patience(floored(2 * SECOND), values), 2 * SECOND);
    }
    assert_eq!(patience(floored(2 * SECOND), &["3S"]), 3 * SECOND);
    assert_eq!(patience(floored(2 * SECOND), &[]), 5 * SECOND);
    assert_eq!(patience(floored(Duration::MAX), &["1n"]), 5 * SECOND);
}

#[test]
fn an_ignored_header_leaves_the_cap() {
    let layer = Plain::new(5 * SECOND, gateway_timeout).floor(SECOND);
    for value in ["0n", "1n", "2S", "1H"] {
        assert_eq!(
            patience(layer.clone().ignore_header(), &[value]),
            5 * SECOND
        );
    }
}

/// tonic's timer would answer after any poll that is pending.
#[test]
fn the_first_poll_after_the_caller_has_left_answers_it() {
    let asked = Duration::from_millis(100);
    for cap in [None, Some(asked / 2)] {
        let never_answers = service_fn(|_| pending::<Outcome>());
        let mut service = ServerLayer::new(cap, gateway_timeout).layer(never_answers);
        futures::executor::block_on(async {
            let mut response = std::pin::pin!(service.call(asking(&["100m"])));
            if futures::poll!(&mut response).is_pending() {
                std::thread::sleep(asked);
                assert!(futures::poll!(response).is_ready(), "cap {cap:?}");
            }
        });
    }
}

/// A thread that reports many expiries in a row is made to yield, which would let tonic answer.
#[test]
fn a_backlog_of_callers_that_have_left_is_answered_without_a_yield() {
    let never_answers = service_fn(|_| pending::<Outcome>());
    let mut service = ServerLayer::new(None, gateway_timeout).layer(never_answers);
    let backlog = Vec::from_iter((0..1_000).map(|_| service.call(asking(&["1m"]))));
    std::thread::sleep(Duration::from_millis(1));
    futures::executor::block_on(async {
        for (number, response) in backlog.into_iter().enumerate() {
            let polled = futures::poll!(std::pin::pin!(response));
            assert!(polled.is_ready(), "call {number}");
        }
    });
}

#[test]
fn a_clean_up_delays_the_expiry_and_does_not_replace_it() {
    // The cap is five seconds, so the limit is the header's and then the cap's.
    for (header, limit) in [("2S", 2 * SECOND), ("6S", 5 * SECOND)] {
        let handler = async |_| {
            let ending = tickwheel::interruptible(pending::<()>()).await.unwrap_err();
            let roll_back = async {
                sleep(2 * SECOND).await;
                sleep(SECOND).await;
            };
            ending.clean_up(10 * SECOND, roll_back).await;
            unreachable!("the block drops the handler")
        };
        assert_eq!(
            run(&[header], handler),
            (StatusCode::GATEWAY_TIMEOUT, limit + 3 * SECOND)
        );
    }
}

#[test]
fn a_shield_still_finishes_after_the_caller_has_left() {
    // The cap is five seconds, so the limit is the header's and then the cap's.
    for header in ["2S", "6S"] {
        let commit = async |_| {
            tickwheel::shield(async {
                sleep(7 * SECOND).await;
                sleep(SECOND).await;
            })
            .await;
            pending().await
        };
        assert_eq!(
            run(&[header], commit),
            (StatusCode::GATEWAY_TIMEOUT, 8 * SECOND)
        );
    }
}
