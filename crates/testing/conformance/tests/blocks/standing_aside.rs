//! An inner block or a clean-up that leaves the report to an outer block.

use std::future::pending;
use std::io::Write;
use std::time::Instant;

use conformance::{Executor, Run, count_polls, on_executors};
use futures::FutureExt;
use futures::future::join;
use tickwheel::{ManualClock, Timer, interruptible, shield, sleep, timeout, timeout_at};
use tokio::io::AsyncReadExt;

use crate::{HOUR, millis_taken, ms};

on_executors![[Executor::TokioCurrentThread]; an_inner_block_proves_nothing_for_the_outer];

/// The inner block goes by the clock alone. The outer must still let the runtime look at its I/O.
async fn an_inner_block_proves_nothing_for_the_outer(t: &Run) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await;
    let (mut socket, (mut peer, _)) = (socket.unwrap(), listener.accept().unwrap());
    let stalls = async {
        peer.write_all(&[7]).unwrap();
        t.burn(100);
        _ = timeout(t.ms(0), pending::<()>()).await;
        unreachable!("the inner block reported")
    };
    let reply = smol::future::or(socket.read_u8(), stalls);
    assert_eq!(timeout(t.ms(50), reply).await.unwrap().unwrap(), 7);
}

/// Runs `nested` by a `block_on` inside a poll, and asserts that it waited 50 ms without spinning.
fn after_standing_aside<F: Future>(nested: F) -> F::Output {
    let start = Instant::now();
    let (output, polls) = smol::future::block_on(count_polls(nested));
    assert!(start.elapsed() >= ms(50), "{:?}", start.elapsed());
    assert!(polls < 40, "{polls} polls");
    output
}

#[test]
fn under_a_nested_block_on_an_inner_block_reports_after_50_ms() {
    let outcome = ManualClock::new().block_on(async {
        let nested = async { after_standing_aside(timeout(ms(0), pending::<()>())) };
        timeout(ms(0), nested).await
    });
    assert!(outcome.unwrap().is_err());
}

#[test]
fn under_a_nested_block_on_a_clean_up_returns_the_error() {
    let timer = Timer::background();
    let when = timer.now() + ms(5);
    let body = async {
        let ending = interruptible(pending::<()>()).await.unwrap_err();
        after_standing_aside(ending.clean_up(HOUR, async {}))
    };
    let block = timer.with_current(async { timeout_at(when, body).await });
    assert_eq!(futures::executor::block_on(block).unwrap().when(), when);
}

#[test]
fn an_inner_block_reports_once_a_shield_holds_the_outer() {
    let taken = millis_taken(async {
        let (send, receive) = futures::channel::oneshot::channel();
        let inner = timeout(ms(100), pending::<()>()).map(|outcome| send.send(outcome));
        let commit = sleep(ms(100)).then(|()| shield(receive));
        let (_, received) = timeout(ms(100), join(inner, commit)).await.unwrap();
        assert!(received.unwrap().is_err());
    });
    assert_eq!(taken, Some(100));
}
