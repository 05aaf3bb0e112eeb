//! What monoio and compio add to the scenarios: their own I/O, and their own ways to shut down.
#![cfg(unix)]

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use compio::io::AsyncRead;
use conformance::Executor;
use futures::future::join;
use monoio::io::AsyncReadRent;
use tickwheel::{sleep, timeout};

const LIMIT: Duration = Duration::from_millis(500);

async fn read(executor: Executor, socket: UnixStream) -> Vec<u8> {
    socket.set_nonblocking(true).unwrap();
    let room = Vec::with_capacity(16);
    match executor {
        Executor::Monoio => {
            let mut socket = monoio::net::UnixStream::from_std(socket).unwrap();
            socket.read(room).await.1
        }
        Executor::Compio => {
            let mut socket = compio::net::UnixStream::from_std(socket).unwrap();
            socket.read(room).await.1
        }
    }
}

#[test]
fn a_silent_peer_is_cut_off() {
    for executor in Executor::REAL {
        let (socket, _peer) = UnixStream::pair().unwrap();
        let start = std::time::Instant::now();
        let outcome = executor.run(|_| timeout(LIMIT, read(executor, socket)));
        assert!(outcome.is_err() && start.elapsed() >= LIMIT, "{executor:?}");
    }
}

#[test]
fn a_stall_is_not_blamed_on_a_peer_that_answered_in_time() {
    for executor in Executor::REAL {
        // The stall comes before the driver's task has set its sleep, or after.
        for delay in [Duration::ZERO, LIMIT / 50] {
            let (socket, mut peer) = UnixStream::pair().unwrap();
            let stall = async move {
                sleep(delay).await;
                peer.write_all(b"in time").unwrap();
                std::thread::sleep(LIMIT);
            };
            let both = async move { join(timeout(LIMIT, read(executor, socket)), stall).await };
            let (outcome, ()) = executor.run(|_| both);
            assert_eq!(outcome, Ok(b"in time".to_vec()), "{executor:?}, {delay:?}");
        }
    }
}

#[test]
fn a_thread_can_run_one_runtime_after_another_with_sleeps_left_behind() {
    for executor in [Executor::REAL; 2].concat() {
        executor.run(async move |_| {
            let left_behind = sleep(1_000 * LIMIT);
            match executor {
                Executor::Monoio => drop(monoio::spawn(left_behind)),
                Executor::Compio => compio::runtime::spawn(left_behind).detach(),
            }
            let timer = tickwheel::Timer::current();
            sleep(LIMIT / 50).await;
            assert!(timer.stats().waiting <= 1);
        });
    }
}
