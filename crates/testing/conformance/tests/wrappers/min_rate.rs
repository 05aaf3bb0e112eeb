//! What a minimum rate promises, for seeded random peers in virtual time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use conformance::in_own_process;
use fastrand::Rng;
use futures::stream::FuturesUnordered;
use futures::{AsyncReadExt, StreamExt, TryStreamExt, stream};
use tickwheel::{Elapsed, ElapsedKind, Idle, ManualClock, idle, now, sleep};
use tickwheel_tokio::IdleExt;

use crate::{ms, paused_tokio};

const WINDOW: Duration = ms(1_000);

/// Reads from a peer that pauses and then sends, for each of `steps`. Also gives how long that took.
fn read(
    limits: impl FnOnce() -> Idle,
    steps: impl Iterator<Item = (Duration, usize)>,
) -> (Result<(), Elapsed>, Duration) {
    ManualClock::new().block_on(async {
        let chunks = stream::iter(steps).then(async |(pause, bytes)| {
            sleep(pause).await;
            io::Result::Ok(vec![0; bytes])
        });
        let (start, mut io) = (now(), limits().io(Box::pin(chunks).into_async_read()));
        let outcome = io.read_to_end(&mut Vec::new()).await;
        let outcome = outcome.map(drop).map_err(|error| error.downcast().unwrap());
        (outcome, now() - start)
    })
}

/// Pauses of under a window, each followed by the bytes that `rate` comes to in that time.
fn peer_at(rate: u64, seed: u64) -> impl Iterator<Item = (Duration, usize)> {
    let mut rng = Rng::with_seed(seed);
    let most = rng.u64(1..rate);
    std::iter::repeat_with(move || {
        let bytes = rng.u64(1..=most);
        (WINDOW * bytes as u32 / rate as u32, bytes as usize)
    })
}

#[test]
fn a_peer_at_the_rate_survives_if_no_gap_reaches_a_window() {
    for seed in 0..50 {
        let rate = Rng::with_seed(seed).u64(2..5_000);
        let (outcome, _) = read(
            || idle(WINDOW).min_rate(rate),
            peer_at(rate, seed).take(100),
        );
        assert_eq!(outcome, Ok(()), "seed {seed}");
    }
}

#[test]
fn a_peer_at_half_the_rate_lasts_at_most_two_windows() {
    for seed in 0..200 {
        let half = Rng::with_seed(seed).u64(2..5_000);
        let steps = peer_at(half, seed).take(20_000);
        let (outcome, lasted) = read(|| idle(WINDOW).min_rate(2 * half), steps);
        assert_eq!(
            outcome.unwrap_err().kind(),
            ElapsedKind::Rate,
            "seed {seed}"
        );
        assert!(
            WINDOW < lasted && lasted <= 2 * WINDOW,
            "seed {seed}: {lasted:?}"
        );
    }
}

#[test]
fn the_error_has_the_window_and_the_place_of_the_limits() {
    let (limits, line) = (|| idle(WINDOW).min_rate(1_000), line!());
    let elapsed = read(limits, [(ms(900), 1); 9].into_iter()).0.unwrap_err();
    let place = elapsed.location();
    assert_eq!((place.file(), place.line()), (file!(), line));
    assert_eq!(elapsed.limit(), Some(WINDOW));
    assert_eq!(
        format!("{elapsed:#}"),
        format!("fell 1s behind the minimum rate (set at {place})")
    );
    assert_eq!(io::Error::from(elapsed).kind(), io::ErrorKind::TimedOut);
}

#[test]
fn extreme_rates_and_windows_work() {
    let trickle = || [(ms(600), 1); 9].into_iter();
    assert_eq!(read(|| idle(WINDOW).min_rate(1), trickle()).0, Ok(()));
    let (outcome, lasted) = read(|| idle(WINDOW).min_rate(u64::MAX), trickle());
    assert_eq!(outcome.unwrap_err().kind(), ElapsedKind::Rate);
    assert_eq!(lasted, WINDOW + Duration::from_nanos(1));
    for endless in [None, Some(Duration::MAX)] {
        assert_eq!(
            read(|| idle(endless).min_rate(u64::MAX), trickle()).0,
            Ok(())
        );
    }
}

#[test]
fn an_expiry_is_traced_once() {
    in_own_process(|| {
        let events = Arc::new(AtomicUsize::new(0));
        let counter = events.clone();
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        let subscriber = subscriber.with_writer(move || {
            counter.fetch_add(1, SeqCst);
            io::sink()
        });
        let _tracing = tracing::subscriber::set_default(subscriber.finish());
        let (outcome, _) = read(
            || idle(WINDOW).min_rate(1_000),
            [(ms(900), 1); 9].into_iter(),
        );
        assert_eq!(outcome.unwrap_err().kind(), ElapsedKind::Rate);
        assert_eq!(events.load(SeqCst), 1);
    });
}

/// The reads share one task, whose coop budget covers only 128 of them in each poll.
#[test]
fn reads_that_were_answered_in_time_survive_being_collected_late() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    // At the higher rate the first byte leaves a lag, and at the lower it doesn't.
    for rate in [1, 1_000] {
        paused_tokio().block_on(async {
            let limits = tickwheel_tokio::timer().idle(WINDOW).min_rate(rate);
            let (mut reads, mut peers) = (FuturesUnordered::new(), Vec::new());
            for _ in 0..1_000 {
                let (socket, peer) = tokio::io::duplex(8);
                let mut socket = limits.tokio_io(socket);
                reads.push(async move { socket.read_u16().await.is_ok() });
                peers.push(peer);
            }
            for _byte in 0..2 {
                assert!(tokio::time::timeout(ms(100), reads.next()).await.is_err());
                for peer in &mut peers {
                    peer.write_u8(0).await.unwrap();
                }
            }
            tokio::time::sleep(2 * WINDOW).await;
            assert_eq!(reads.collect::<Vec<_>>().await, [true; 1_000]);
        });
    }
}
