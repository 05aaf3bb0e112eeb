//! A thread that blocks past a deadline, and what is then seen first.

use std::future::pending;
use std::io::Write;
use std::sync::mpsc;
use std::thread;

use conformance::{Task, count_polls, yield_once};
use futures::future::join;
use futures::{FutureExt, poll};
use tickwheel::{checkpoint, now, scope, sleep, timeout};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::{HOUR, Limiter, PATIENCE, as_task, ms, single_threads, workers};

fn sockets() -> (TcpStream, std::net::TcpStream) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let near = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    near.set_nonblocking(true).unwrap();
    (
        TcpStream::from_std(near).unwrap(),
        listener.accept().unwrap().0,
    )
}

/// Replies at once, and then keeps the thread past the limit.
async fn reply_and_stall(peer: &mut std::net::TcpStream) {
    peer.write_all(&[7]).unwrap();
    thread::sleep(ms(150));
    yield_once().await;
}

#[test]
fn a_reply_that_came_in_time_is_seen_after_a_stall() {
    for runtime in single_threads() {
        for limiter in Limiter::ALL {
            let (reply, ()) = as_task(&runtime, async move {
                let (mut socket, mut peer) = sockets();
                let read = limiter.run(ms(100), socket.read_u8());
                join(read, reply_and_stall(&mut peer)).await
            });
            assert_eq!(reply.map(Result::unwrap), Some(7), "{limiter:?}");
        }
    }
}

#[test]
fn so_it_is_for_a_deadline_that_was_moved_later_and_must_be_armed_again() {
    for runtime in single_threads() {
        let (reply, ()) = as_task(&runtime, async {
            let (mut socket, mut peer) = sockets();
            let (task, mut read) = (Task::default(), Box::pin(timeout(HOUR, socket.read_u8())));
            let deadline = read.deadline();
            task.wait_on(&mut read);
            deadline.reschedule_in(ms(5)).unwrap();
            deadline.reschedule_in(HOUR).unwrap();
            while task.wakes() == 0 {
                tokio::time::sleep(ms(5)).await;
            }
            deadline.reschedule_in(ms(100)).unwrap();
            peer.write_all(&[7]).unwrap();
            thread::sleep(ms(150));
            join(read, yield_once()).await
        });
        assert_eq!(reply.map(Result::unwrap), Ok(7));
    }
}

#[test]
fn a_block_that_a_checkpoint_finds_due_expires_and_no_other_does() {
    for runtime in single_threads() {
        let (busy, reply) = as_task(&runtime, async {
            let (mut socket, mut peer) = sockets();
            let mut read = Box::pin(timeout(ms(50), socket.read_u8()));
            assert!(poll!(&mut read).is_pending());
            let busy = timeout(ms(100), async {
                yield_once().await;
                reply_and_stall(&mut peer).now_or_never();
                checkpoint().await;
            });
            (count_polls(busy).await, read.await)
        });
        assert!(busy.0.is_err() && busy.1 <= 2, "{busy:?}");
        assert_eq!(reply.map(Result::unwrap), Ok(7));
    }
}

#[test]
fn a_deadline_that_has_passed_by_the_first_wait_ends_the_body_there() {
    thread::scope(|threads| {
        for (runtime, limit) in single_threads().into_iter().zip([ms(1_100), ms(200)]) {
            let overrun = async move {
                let mut earlier = sleep(ms(1));
                let _ = poll!(&mut earlier);
                // The next one could take this one's place in the wheel.
                timeout(limit, yield_once()).await.ok();
                let body = async {
                    thread::sleep(limit + ms(10));
                    yield_once().await;
                };
                count_polls(timeout(limit, body)).await
            };
            threads.spawn(move || assert!(matches!(as_task(&runtime, overrun), (Err(_), 1))));
        }
    });
}

#[test]
fn a_move_into_the_past_ends_a_block_with_no_turn() {
    for runtime in single_threads() {
        let block = async {
            let body = async |deadline: tickwheel::Deadline| {
                yield_once().await;
                deadline.reschedule(now()).unwrap();
                pending::<()>().await
            };
            count_polls(scope(HOUR, body)).await
        };
        assert!(matches!(as_task(&runtime, block), (Err(_), 2)));
    }
}

#[test]
fn with_no_turn_a_wait_still_expires_within_some_hundreds_of_polls() {
    for runtime in single_threads() {
        for limiter in &Limiter::ALL[1..] {
            let polls = as_task(&runtime, async {
                let (task, mut wait) = (
                    Task::default(),
                    Box::pin(limiter.run(ms(100), pending::<()>())),
                );
                if task.poll(&mut wait).is_ready() {
                    // The machine stalled for the whole limit.
                    return Some(0);
                }
                thread::sleep(ms(110));
                (0..1_000).position(|_| task.poll(&mut wait).is_ready())
            });
            assert!(polls.is_some(), "{limiter:?}");
        }
    }
}

/// If the mover's thread woke the bystander, tokio would queue that behind the mover.
#[test]
fn a_task_that_moves_its_sleep_into_the_past_and_blocks_delays_no_other() {
    let runtime = workers(2);
    for _ in 0..20 {
        let (has_run, ran) = mpsc::channel();
        let (start, is_armed) = (now(), tokio::sync::oneshot::channel());
        let due = start + ms(20);
        runtime.spawn(async move {
            let mut nap = tickwheel::sleep_until(due);
            let _ = poll!(&mut nap);
            is_armed.0.send(()).unwrap();
            nap.await;
            has_run.send(())
        });
        runtime.block_on(is_armed.1).unwrap();
        let mover = async move {
            let (task, mut own) = (Task::default(), sleep(HOUR));
            task.wait_on(&mut own);
            while now() < due {}
            own.reschedule(start);
            (task.wakes(), ran.recv_timeout(PATIENCE))
        };
        assert_eq!(as_task(&runtime, mover), (1, Ok(())));
    }
}
