//! Real executors whose waker has no data, as that of `now_or_never` has none.
#![cfg(all(unix, not(feature = "monoio-sync")))]

use std::future::{pending, poll_fn};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use futures::future::join;
use monoio::io::AsyncReadRent;
use tickwheel::MissedTickBehavior::{Burst, Delay, Skip};
use tickwheel::driver::{self, SystemClock};
use tickwheel::{interval, sleep, timeout};

const MILLISECOND: Duration = Duration::from_millis(1);
const LIMIT: Duration = Duration::from_millis(500);
const SHORT_LIMIT: Duration = Duration::from_millis(20);

async fn with_no_data<F: Future>(main: F) -> F::Output {
    let data = poll_fn(|cx| Poll::Ready(cx.waker().data())).await;
    assert!(data.is_null(), "this executor's waker has data");
    main.await
}

/// Runs `main` directly in monoio's `block_on`, and not as a spawned task.
fn as_monoio_s_main<F: Future>(main: F) -> F::Output {
    let builder = monoio::RuntimeBuilder::<monoio::LegacyDriver>::new();
    builder.enable_timer().build().unwrap().block_on(async {
        let (_timer, driver) = driver::local(SystemClock, |when| {
            monoio::time::sleep_until(Instant::from(when).into())
        });
        monoio::spawn(driver);
        with_no_data(main).await
    })
}

async fn read(socket: UnixStream) -> Vec<u8> {
    socket.set_nonblocking(true).unwrap();
    let mut socket = monoio::net::UnixStream::from_std(socket).unwrap();
    socket.read(Vec::with_capacity(16)).await.1
}

#[test]
fn monoio_s_main_future_does_not_blame_a_stall_on_a_peer_that_answered_in_time() {
    // The stall comes before the driver's task has set its sleep, or after.
    for delay in [Duration::ZERO, LIMIT / 50] {
        let (socket, mut peer) = UnixStream::pair().unwrap();
        let stall = async move {
            sleep(delay).await;
            peer.write_all(b"in time").unwrap();
            thread::sleep(LIMIT);
        };
        // The wake has the block polled again before monoio has looked at its I/O.
        let stall_and_wake = async {
            stall.await;
            conformance::yield_once().await;
        };
        let both = async { join(timeout(LIMIT, read(socket)), stall_and_wake).await };
        let (outcome, ()) = as_monoio_s_main(both);
        assert_eq!(outcome, Ok(b"in time".to_vec()), "{delay:?}");
    }
}

#[test]
fn monoio_s_main_future_cuts_off_a_silent_peer() {
    let ((socket, _peer), start) = (UnixStream::pair().unwrap(), Instant::now());
    assert!(as_monoio_s_main(async { timeout(SHORT_LIMIT, read(socket)).await }).is_err());
    assert!(start.elapsed() >= SHORT_LIMIT);
}

/// Each loop ends by itself after ten seconds or more, so a block that can't end it gives `Ok`.
async fn blocks_end_loops_of_ready_deadlines() {
    for policy in [Burst, Delay, Skip] {
        let mut ticks = interval(MILLISECOND);
        ticks.set_missed_tick_behavior(policy);
        let behind = async {
            for _ in 0..5_000 {
                ticks.tick().await;
                thread::sleep(2 * MILLISECOND);
            }
        };
        assert!(timeout(SHORT_LIMIT, behind).await.is_err(), "{policy:?}");
    }
    let zero_sleeps = async {
        let start = Instant::now();
        while start.elapsed() < 20 * LIMIT {
            sleep(Duration::ZERO).await;
        }
    };
    assert!(timeout(SHORT_LIMIT, zero_sleeps).await.is_err());
}

#[test]
fn a_block_in_monoio_s_main_future_ends_a_loop_of_ready_deadlines() {
    as_monoio_s_main(blocks_end_loops_of_ready_deadlines());
}

#[test]
fn a_block_under_embassy_s_block_on_ends_a_loop_of_ready_deadlines() {
    embassy_futures::block_on(with_no_data(blocks_end_loops_of_ready_deadlines()));
}

#[test]
fn a_block_under_embassy_s_block_on_expires_on_time() {
    let start = Instant::now();
    assert!(embassy_futures::block_on(timeout(SHORT_LIMIT, pending::<()>())).is_err());
    assert!(start.elapsed() >= SHORT_LIMIT);
}
