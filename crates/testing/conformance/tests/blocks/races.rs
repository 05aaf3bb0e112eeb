//! A reschedule against an expiry. The loom models go through every order; these run the real thing.

use std::future::pending;
use std::sync::{Arc, Barrier, Mutex};
use std::task::{Poll, Waker};

use conformance::Task;
use tickwheel::driver::{Clock, Driver};
use tickwheel::{Deadline, Instant, ManualClock, RescheduleError};

/// Removes a deadline in the middle of the read that finds it due.
struct Meddler(Arc<Mutex<Option<Deadline>>>);

impl Clock for Meddler {
    fn now(&self) -> Instant {
        let deadline = self.0.lock().unwrap().take();
        deadline.inspect(|deadline| deadline.reschedule(None).unwrap());
        Instant::from_nanos(1_000)
    }
}

#[test]
fn a_reschedule_wins_even_after_the_block_has_seen_its_deadline_pass() {
    let handle = Arc::new(Mutex::new(None));
    let driver = Driver::new(Meddler(handle.clone()), Waker::noop().clone());
    let mut block = driver
        .timer()
        .timeout_at(Instant::from_nanos(500), pending::<()>());
    *handle.lock().unwrap() = Some(block.deadline());
    Task::default().wait_on(&mut block);
    assert_eq!(block.deadline().when(), None);
}

#[test]
fn of_a_reschedule_and_an_expiry_exactly_one_wins() {
    let (timer, start) = (ManualClock::new().timer(), Barrier::new(2));
    let due = || timer.timeout_at(timer.now(), pending::<()>());
    let mut blocks: Vec<_> = (0..20_000).map(|_| due()).collect();
    let deadlines: Vec<_> = blocks.iter().map(|block| block.deadline()).collect();
    let in_step = |n: usize| n.is_multiple_of(200).then(|| start.wait());

    let (polls, moves) = std::thread::scope(|threads| {
        let moves = threads.spawn(|| {
            let each = deadlines
                .iter()
                .enumerate()
                .inspect(|(n, _)| _ = in_step(*n));
            Vec::from_iter(each.map(|(_, deadline)| deadline.reschedule(None)))
        });
        let each = blocks
            .iter_mut()
            .enumerate()
            .inspect(|(n, _)| _ = in_step(*n));
        // In a long run of expiries, a block that has ended may yield twice before it reports.
        let report = |(_, block): (_, &mut _)| {
            let mut polls = (0..3).map(|_| Task::default().poll(block));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        };
        let polls = Vec::from_iter(each.map(report));
        (polls, moves.join().unwrap())
    });
    for outcome in polls.into_iter().zip(moves) {
        match outcome {
            (Poll::Pending, Ok(())) | (Poll::Ready(Err(_)), Err(RescheduleError::Expired)) => {}
            both_or_neither => panic!("{both_or_neither:?}"),
        }
    }
}
