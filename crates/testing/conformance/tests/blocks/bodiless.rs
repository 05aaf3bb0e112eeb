//! Children with no body: chains that are far deeper than a stack, other threads, and stalls.

use std::io::Write;
use std::thread;

use conformance::in_own_process;
use tickwheel::{Budget, Deadline, ElapsedKind, ManualClock};
use tokio::io::AsyncReadExt;

use crate::{HOUR, ms};

/// The two ends of a chain of 100,000 children, in which every other one has a limit.
fn chain(clock: &ManualClock) -> (Deadline, Deadline) {
    let root = clock.timer().enter(|| Budget::default().child(None));
    let child = |parent: Deadline, n| parent.budget().child((n % 2 == 0).then_some(HOUR));
    (root.clone(), (0..100_000).fold(root, child))
}

#[test]
fn a_long_chain_is_dropped_by_its_last_handle_or_budget() {
    let clock = ManualClock::new();
    drop(chain(&clock));
    let budget = chain(&clock).1.budget();
    drop(budget);
    assert_eq!(clock.timer().stats().waiting, 0);
}

#[test]
fn a_long_chain_is_read_ended_and_then_dropped() {
    let clock = ManualClock::new();
    let (root, last) = chain(&clock);
    let budget = last.budget();
    root.reschedule_in(ms(5)).unwrap();
    assert_eq!((budget.when(), budget.check()), (root.when(), Ok(())));
    root.cancel();
    assert_eq!(budget.check().unwrap_err().kind(), ElapsedKind::Cancelled);
    assert_eq!(clock.timer().stats().waiting, 0);
    drop((root, budget, last));
}

#[test]
fn a_child_that_is_made_on_another_thread_keeps_its_parents_virtual_clock() {
    let clock = ManualClock::new();
    let parent = clock.timer().enter(|| Budget::default().child(None));
    let child = thread::spawn(move || parent.budget().child(HOUR));
    let child = child.join().unwrap();
    clock.advance(HOUR - ms(1));
    assert!(!child.expired());
    clock.advance(ms(1));
    assert!(child.expired() && child.budget().has_ended());
}

/// The child expires during the stall, when the runtime has yet to look at its I/O.
fn assert_a_reply_in_time_survives_a_stall() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build().unwrap().block_on(async {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await;
        let (mut socket, (mut peer, _)) = (socket.unwrap(), listener.accept().unwrap());
        let child = Budget::default().child(HOUR);
        let mut reply = Box::pin(child.budget().run(socket.read_u8()));
        assert!(futures::poll!(&mut reply).is_pending());
        peer.write_all(&[7]).unwrap();
        child.reschedule_in(ms(20)).unwrap();
        thread::sleep(ms(100));
        assert_eq!(reply.await.unwrap().unwrap(), 7);
    });
}

#[test]
fn a_reply_that_came_in_time_survives_a_stall_with_and_without_the_adapter() {
    in_own_process(|| {
        assert_a_reply_in_time_survives_a_stall();
        tickwheel_tokio::install();
        assert_a_reply_in_time_survives_a_stall();
    });
}
