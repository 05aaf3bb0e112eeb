//! A thread that blocks past a deadline, and what is then seen first.

use std::future::pending;
use std::io::Write;
use std::sync::mpsc;
use std::thread;

use conformance::{Task, count_polls, yield_once};
use futures::future::join;
use futures::{FutureExt, poll};
use tickwheel::{checkpoint, now, scope, sleep, timeout, timeout_at};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::{HOUR, Limiter, PATIENCE, as_task, ms, single_threads, workers};

pub fn sockets() -> (TcpStream, std::net::TcpStream) {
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

/// Polls `future` once, stalls for 100 ms, and gives the time from then until it is ready.
fn time_to_end_after_a_stall(future: impl Future) -> std::time::Duration {
    let (task, mut future) = (Task::default(), Box::pin(future));
    assert!(task.poll(&mut future).is_pending());
    thread::sleep(ms(100));
    let start = std::time::Instant::now();
    while task.poll(&mut future).is_pending() {
        thread::sleep(ms(1) / 10);
    }
    start.elapsed()
}

// One preemption can use up a short look, so it must not stand in for the long one after a stall.
#[test]
fn a_short_look_does_not_cut_a_long_one_short() {
    let timer = tickwheel::Timer::background();
    for limit in [ms(0), ms(1)] {
        // It begins after the stall, so it is hardly late.
        let fresh = async || {
            yield_once().await;
            _ = timer.timeout(limit, pending::<()>()).await;
        };
        let inside = time_to_end_after_a_stall(timer.timeout(ms(40), fresh()));
        assert!(inside >= ms(49), "{limit:?}: {inside:?}");
        let twice_inside = async {
            yield_once().await;
            _ = timer.timeout(limit, fresh()).await;
        };
        let twice_inside = time_to_end_after_a_stall(timer.timeout(ms(40), twice_inside));
        assert!(twice_inside >= ms(49), "{limit:?}: {twice_inside:?}");
        let stalled = timer.timeout(ms(40), pending::<()>());
        let beside = time_to_end_after_a_stall(join(stalled, fresh()));
        assert!(beside >= ms(49), "{limit:?}: {beside:?}");
    }
}

#[test]
fn a_long_look_still_counts_after_a_short_one() {
    let timer = tickwheel::Timer::background();
    let long_ago = timer.now();
    thread::sleep(ms(60));
    let (task, mut looks) = (Task::default(), 0);
    for _ in 0..10 {
        let mut old = Box::pin(timer.timeout_at(long_ago, pending::<()>()));
        // Yields take a few polls, and a look takes time.
        if (0..20).all(|_| task.poll(&mut old).is_pending()) {
            looks += 1;
            _ = futures::executor::block_on(old);
        }
        _ = futures::executor::block_on(timer.timeout(ms(1), pending::<()>()));
    }
    assert!(looks <= 1, "{looks}");
}

#[test]
fn an_overdue_block_sleeps_until_the_background_thread_turns() {
    let timer = tickwheel::Timer::background();
    for _ in 0..50 {
        let mut polls = 0;
        let body = std::future::poll_fn(|_| {
            polls += 1;
            std::task::Poll::<()>::Pending
        });
        assert!(futures::executor::block_on(timer.timeout_at(timer.now(), body)).is_err());
        // One for the turn, one for each look, and the yields.
        assert!(polls <= 16, "{polls}");
    }
}

#[test]
fn a_block_whose_deadline_has_just_passed_waits_for_the_turn_without_polling_itself() {
    for runtime in single_threads() {
        for _ in 0..20 {
            let expiry = async { count_polls(timeout_at(now(), pending::<()>())).await };
            let (outcome, polls) = as_task(&runtime, expiry);
            assert!(outcome.is_err() && polls <= 6, "{polls} polls");
        }
    }
}

#[test]
fn a_body_that_keeps_moving_its_deadline_to_now_expires() {
    let restless = async |deadline: tickwheel::Deadline| {
        for _ in 0..10_000 {
            deadline.reschedule(now()).unwrap();
            let end = std::time::Instant::now() + ms(1) / 2;
            while std::time::Instant::now() < end {
                tokio::task::yield_now().await;
            }
        }
    };
    for runtime in single_threads() {
        assert!(as_task(&runtime, async move { scope(HOUR, restless).await }).is_err());
        let with_no_adapter = tickwheel::Timer::background().scope(HOUR, restless);
        assert!(as_task(&runtime, with_no_adapter).is_err());
    }
}

#[test]
fn a_wait_that_is_polled_in_a_loop_expires_with_no_turn() {
    for runtime in single_threads() {
        for limiter in &Limiter::ALL[1..] {
            let has_expired = as_task(&runtime, async {
                let (task, give_up) = (Task::default(), now() + PATIENCE);
                let mut wait = Box::pin(limiter.run(ms(20), pending::<()>()));
                while task.poll(&mut wait).is_pending() && now() < give_up {}
                now() < give_up
            });
            assert!(has_expired, "{limiter:?}");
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

#[test]
fn a_shield_that_is_ready_at_once_after_a_stall_does_not_fail_the_next_call() {
    for runtime in single_threads() {
        let steps = async {
            thread::sleep(ms(80));
            tickwheel::shield(async {}).await;
            tickwheel::interruptible(async { 7 }).await.ok()
        };
        assert_eq!(
            as_task(&runtime, async { timeout(ms(40), steps).await }),
            Ok(Some(7))
        );
    }
}
