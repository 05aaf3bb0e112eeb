//! A reply comes at once, and a neighbour on the same thread then stalls in some less simple way.

use std::cell::Cell;
use std::future::pending;
use std::io::Write;
use std::thread;

use conformance::{announce_rerun, in_own_process};
use tickwheel::{budget, now, sleep_until, timeout, timeout_at};
use tokio::io::AsyncReadExt;
use tokio::runtime::Builder;

use crate::stalls::sockets;
use crate::{Limiter, as_task, ms, one_thread};

thread_local! {
    /// A stall sets this if the machine was too slow to set its scene, so that the run is made again.
    static IS_VOID: Cell<bool> = const { Cell::new(false) };
}

/// With no adapter: for tokio's limit and each of ours, a read that `stall` keeps waiting must win.
fn assert_read_wins<F: Future<Output = ()> + Send + 'static>(stall: fn() -> F) {
    in_own_process(|| {
        for limiter in Limiter::ALL {
            let mut runs = (0..10).map(|_| {
                let runtime = Builder::new_current_thread().enable_all().build().unwrap();
                as_task(&runtime, async move {
                    let (mut socket, mut peer) = sockets();
                    peer.write_all(&[7]).unwrap();
                    tokio::spawn(stall());
                    limiter.run(ms(100), socket.read_u8()).await
                })
            });
            let counts = |_: &_| {
                let is_void = IS_VOID.take();
                if is_void {
                    announce_rerun(&format!("{limiter:?}"), "to set its scene in time");
                }
                !is_void
            };
            let reply = runs.find(counts).expect("every run was void");
            assert_eq!(reply.map(Result::unwrap), Some(7), "{limiter:?}");
        }
    });
}

#[test]
fn the_second_look_of_a_nested_executor_does_not_count_for_the_runtime() {
    assert_read_wins(|| async {
        let nested = timeout(ms(200), pending::<()>());
        futures::executor::block_on(nested).unwrap_err();
    });
}

/// Stalls for `MILLIS`, and again just after the limit has been found past.
fn stall_twice<const MILLIS: u64>() -> impl Future<Output = ()> {
    let start = std::time::Instant::now();
    async move {
        // A task that is woken from another thread runs after the one that our timer woke.
        let (wake, woken) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            _ = woken.await;
            // A look that began later than this may be the longest already.
            IS_VOID.set(start.elapsed() > ms(148));
            thread::sleep(ms(150));
        });
        tokio::spawn(async {
            thread::sleep(ms(MILLIS));
            thread::spawn(|| wake.send(())).join()
        });
    }
}

#[test]
fn a_stall_during_a_short_second_look_does_not_count_as_the_look() {
    assert_read_wins(stall_twice::<105>);
}

#[test]
fn a_stall_during_a_look_of_over_half_the_longest_does_not_count_either() {
    assert_read_wins(stall_twice::<128>);
}

#[test]
fn an_inner_expiry_does_not_end_an_outer_block_that_came_due_in_a_stall() {
    let reply = as_task(&one_thread(), async {
        let (mut socket, mut peer) = sockets();
        let first_try = now() + ms(50);
        tokio::spawn(async move {
            sleep_until(first_try).await;
            peer.write_all(&[7]).unwrap();
            thread::sleep(ms(600));
            pending::<()>().await
        });
        tokio::task::yield_now().await;
        let tries = async {
            match timeout_at(first_try, socket.read_u8()).await {
                Ok(reply) => reply,
                Err(_) => socket.read_u8().await,
            }
        };
        timeout(ms(500), tries).await
    });
    assert_eq!(reply.map(Result::unwrap), Ok(7));
}

#[test]
fn a_child_on_a_thread_ends_though_its_parent_keeps_the_runtime_from_turning() {
    let parent = async {
        let child = budget().run(pending::<()>());
        thread::spawn(|| futures::executor::block_on(child)).join()
    };
    let outcome = as_task(&one_thread(), async { timeout(ms(50), parent).await });
    assert!(outcome.unwrap().unwrap().is_err());
}
