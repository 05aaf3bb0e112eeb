//! The service against a real PostgreSQL, whose `pg_stat_activity` says what is still running.

mod bench;

use futures_util::future::join_all;
use tokio::io::AsyncReadExt;

use crate::bench::{BACKENDS, Bench, response, status};

/// Makes the server end a query whose connection has closed. Most tests go without it, as it would hide a
/// missing cancel.
const CHECK_CONNECTIONS: &str = "?options=-c%20client_connection_check_interval%3D100";
const LAST_CHUNK: &str = "\r\n0\r\n\r\n";

/// Makes each order sleep, and start its sleep again for the first `n` cancels.
async fn ignore_cancels(bench: &Bench, n: u32) {
    let sql = format!(
        "CREATE FUNCTION stubborn() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            FOR i IN 1..{n} LOOP
                BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END;
            END LOOP;
            PERFORM pg_sleep(600);
        END $$;
        CREATE TRIGGER stubborn BEFORE INSERT ON orders EXECUTE FUNCTION stubborn()"
    );
    bench.judge.batch_execute(&sql).await.unwrap();
}

#[tokio::test]
async fn a_deadline_is_a_504_and_rolls_back() {
    let bench = Bench::start().await;
    let request = bench.send_with_limit("POST /order/600", "3S").await;
    bench.wait_for_slow_queries(1).await;
    assert_eq!(status(request).await, 504);
    bench.wait_for_rest(1).await;
    assert_eq!(status(bench.send("POST /order/0").await).await, 200);
    assert_eq!(bench.count("orders").await, 1);
}

#[tokio::test]
async fn a_hang_up_rolls_back() {
    let bench = Bench::start().await;
    let request = bench.send("POST /order/600").await;
    bench.wait_for_slow_queries(1).await;
    drop(request);
    bench.wait_for_rest(1).await;
    assert_eq!(bench.count("orders").await, 0);
}

#[tokio::test]
async fn the_loser_of_a_hedge_is_stopped_while_its_request_goes_on() {
    let bench = Bench::start().await;
    let _request = bench.send("GET /hedge/600/2/600").await;
    bench.wait_for_slow_queries(2).await;
    bench.wait_for_rest(2).await;
    assert_eq!(status(bench.send("GET /hedge/600/0/0").await).await, 200);
    bench.wait_for(0, "state <> 'idle'").await;
}

#[tokio::test]
async fn a_failure_in_a_fan_out_stops_its_sibling() {
    let bench = Bench::start().await;
    let request = bench.send("GET /fan-out/600/600").await;
    bench.wait_for_slow_queries(2).await;
    let fail_one = format!("SELECT pg_cancel_backend(min(pid)) FROM {BACKENDS}");
    bench.judge.batch_execute(&fail_one).await.unwrap();
    assert_eq!(status(request).await, 500);
    bench.wait_for_rest(2).await;
}

#[tokio::test]
async fn a_cancel_that_is_lost_is_sent_again() {
    let bench = Bench::start().await;
    ignore_cancels(&bench, 1).await;
    let request = bench.send("POST /order/0").await;
    bench.wait_for_slow_queries(1).await;
    drop(request);
    bench.wait_for_rest(1).await;
}

#[tokio::test]
async fn a_connection_whose_clean_up_overruns_is_closed() {
    let bench = Bench::with_url_query(CHECK_CONNECTIONS).await;
    ignore_cancels(&bench, 1_000).await;
    let request = bench.send("POST /order/0").await;
    bench.wait_for_slow_queries(1).await;
    drop(request);
    bench.wait_for(0, "true").await;
    assert_eq!(status(bench.send("GET /fan-out/0/0").await).await, 200);
}

/// The deadlines fall in every step of a transaction, and in the wait for the pool.
#[tokio::test]
async fn no_cancel_hits_a_connections_next_user() {
    let bench = &Bench::start().await;
    let client = async |number: u32| {
        for round in 0..20 {
            let limit = format!("{}u", 100 * (1 + round * 12 + number));
            let hurried = status(
                bench
                    .send_with_limit("GET /fan-out/0.005/600", &limit)
                    .await,
            );
            assert_eq!(hurried.await, 504);
            assert_eq!(status(bench.send("POST /order/0.005").await).await, 200);
        }
    };
    join_all((0..12).map(client)).await;
    bench.wait_for(0, "state <> 'idle'").await;
    assert_eq!(bench.count("orders").await, 12 * 20);
}

#[tokio::test]
async fn a_stream_outlives_its_requests_deadline_and_ends_properly() {
    let bench = Bench::start().await;
    let text = response(bench.send_with_limit("GET /export/10/0.05", "100m").await).await;
    assert_eq!(text.matches("row ").count(), 10);
    assert!(text.ends_with(LAST_CHUNK), "{text}");
    bench.wait_for_rest(1).await;
}

#[tokio::test]
async fn a_hang_up_stops_a_streams_query() {
    let bench = Bench::start().await;
    let request = bench.send("GET /export/10/600").await;
    bench.wait_for_slow_queries(1).await;
    drop(request);
    bench.wait_for_rest(1).await;
}

#[tokio::test]
async fn a_stream_whose_query_fails_has_no_last_chunk() {
    let bench = Bench::start().await;
    let request = bench.send("GET /export/10/600").await;
    bench.wait_for_slow_queries(1).await;
    let fail = format!("SELECT pg_cancel_backend(pid) FROM {BACKENDS}");
    bench.judge.batch_execute(&fail).await.unwrap();
    let text = response(request).await;
    assert!(
        text.contains("200 OK") && !text.ends_with(LAST_CHUNK),
        "{text}"
    );
    bench.wait_for_rest(1).await;
}

#[tokio::test]
async fn sigterm_lets_a_short_request_finish_and_rolls_back_a_long_one() {
    let mut bench = Bench::start().await;
    let long = bench.send("POST /order/600").await;
    bench.wait_for_slow_queries(1).await;
    let short = bench.send("POST /order/1.5").await;
    bench.wait_for_slow_queries(2).await;
    bench.terminate();
    assert_eq!((status(short).await, status(long).await), (200, 503));
    assert!(bench.exit_status().await.success());
    bench.wait_for(0, "true").await;
    assert_eq!(bench.count("orders").await, 1);
}

#[tokio::test]
async fn sigterm_waits_for_a_clean_up_that_has_no_request_any_more() {
    let mut bench = Bench::start().await;
    ignore_cancels(&bench, 3).await;
    let request = bench.send("POST /order/0").await;
    bench.wait_for_slow_queries(1).await;
    drop(request);
    bench.terminate();
    assert!(bench.exit_status().await.success());
    bench.wait_for(0, "true").await;
}

#[tokio::test]
async fn a_stream_that_sigterm_cuts_has_no_last_chunk() {
    let mut bench = Bench::start().await;
    let request = bench.send("GET /export/10000/0.1").await;
    bench.wait_for_slow_queries(1).await;
    bench.terminate();
    let text = response(request).await;
    assert!(
        text.contains("row 1\n") && !text.ends_with(LAST_CHUNK),
        "{text}"
    );
    assert!(bench.exit_status().await.success());
    bench.wait_for(0, "true").await;
}

#[tokio::test]
async fn a_peer_that_stalls_cannot_keep_the_service_from_exiting() {
    let mut bench = Bench::start().await;
    let _stalled = bench.send_raw("GET /fan-out/0/0 HTT").await;
    // Connections are accepted in order, so the stalled one is being served after this.
    assert_eq!(status(bench.send("POST /order/0.1").await).await, 200);
    bench.terminate();
    assert!(bench.exit_status().await.success());
}

#[tokio::test]
async fn a_second_signal_forces_the_exit() {
    let mut bench = Bench::with_url_query(CHECK_CONNECTIONS).await;
    let mut request = bench.send("POST /order/600").await;
    bench.wait_for_slow_queries(1).await;
    bench.terminate();
    // Two signals that arrive together count as one.
    bench.wait_until_it_refuses_connections().await;
    bench.terminate();
    assert_eq!(bench.exit_status().await.code(), Some(1));
    assert_eq!(
        request.read(&mut [0]).await.unwrap(),
        0,
        "it waited to answer"
    );
    bench.wait_for(0, "true").await;
    assert_eq!(bench.count("orders").await, 0);
}
