//! Steps that add up to more time than a timer's clock has room for.

use std::future::pending;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use futures::{join, poll};
use tickwheel::{ManualClock, checkpoint, current_deadline, sleep};
use tickwheel_wall::{Simulation, now, sleep_until, timeout_at};

use crate::{Bench, HOUR, MINUTE, SECOND, noon};

const YEAR: Duration = Duration::from_secs(31_556_952);

fn the_year(year: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + year * YEAR - 1970 * YEAR
}

/// A sleep and a block, which must not end before the wall clock shows `when`.
async fn both_until(when: SystemTime) {
    let never_early = async |wait: std::pin::Pin<Box<dyn Future<Output = ()>>>| {
        wait.await;
        assert!(now() >= when);
    };
    let block = async move { _ = timeout_at(when, pending::<()>()).await.unwrap_err() };
    // As tasks do, each has a waker of its own.
    let waits = [
        never_early(Box::pin(sleep_until(when))),
        never_early(Box::pin(block)),
    ];
    futures::StreamExt::count(futures::stream::FuturesUnordered::from_iter(waits)).await;
}

async fn assert_a_minute_takes_a_minute(t: &Bench) {
    let start = t.awake();
    let waits = tickwheel::timeout(HOUR, both_until(now() + MINUTE));
    waits.await.expect("nothing fired");
    assert_eq!(t.awake() - start, MINUTE);
}

#[test]
fn deadlines_are_exact_during_and_after_a_visit_to_a_far_year() {
    Bench::run(async |t| {
        for wall in [
            the_year(9999),
            noon(),
            the_year(1700),
            the_year(2400),
            noon(),
        ] {
            t.machine.set(wall);
            assert_a_minute_takes_a_minute(t).await;
        }
    });
}

#[test]
fn a_deadline_outlives_a_hundred_trips_to_1970_and_back() {
    Bench::run(async |t| {
        let trips = async {
            for _ in 0..100 {
                for wall in [SystemTime::UNIX_EPOCH, noon()] {
                    t.machine.set(wall);
                    sleep(2 * SECOND).await;
                }
            }
        };
        let waits = tickwheel::timeout(HOUR, both_until(noon() + MINUTE));
        join!(waits, trips).0.expect("nothing fired");
        assert_eq!(now(), noon() + MINUTE);
        assert_a_minute_takes_a_minute(t).await;
    });
}

#[test]
fn a_step_of_millennia_is_noticed_within_a_second() {
    let cases = [
        (noon() + HOUR, 11 * SECOND),
        (the_year(9000), 11 * SECOND),
        (the_year(9999) + MINUTE, SECOND * 21 / 2 + MINUTE),
    ];
    for (when, ends) in cases {
        Bench::run(async |t| {
            let forward = |machine: &Simulation| machine.set(the_year(9999));
            let waits = t.meanwhile(SECOND * 21 / 2, forward, both_until(when));
            tickwheel::timeout(HOUR, waits)
                .await
                .expect("nothing fired");
            assert_eq!(t.awake(), ends);
        });
    }
}

#[test]
fn the_current_deadline_follows_such_a_step() {
    Bench::run(async |t| {
        let block = timeout_at(the_year(9999) + HOUR, async {
            t.machine.set(the_year(9999));
            sleep(MINUTE).await;
            current_deadline().unwrap() - tickwheel::now()
        });
        assert_eq!(block.await, Ok(59 * MINUTE));
    });
}

#[test]
fn a_sleep_that_was_moved_after_it_ended_follows_such_a_step_with_no_poll() {
    Bench::run(async |t| {
        let mut nap = sleep_until(noon());
        assert!(poll!(&mut nap).is_ready());
        t.machine.set(noon() - HOUR);
        nap.reschedule(the_year(9000));
        sleep(SECOND).await;

        t.machine.set(the_year(9999));
        // It is pending once, so only a wake that is meant for the sleep can end it in time.
        let mut polls = 0;
        let woken = std::future::poll_fn(|_| {
            polls += 1;
            if polls > 1 {
                std::task::Poll::Ready(())
            } else {
                std::task::Poll::Pending
            }
        });
        tickwheel::timeout(HOUR, woken).await.unwrap();
        assert_eq!(t.awake(), 2 * SECOND);
        assert!(poll!(&mut nap).is_ready());
    });
}

#[test]
fn a_body_that_never_waits_is_stopped_within_a_second_of_such_a_step() {
    let clock = ManualClock::new();
    clock.block_on(async {
        let (machine, mut rounds) = (Simulation::start(noon()), 0);
        let block = timeout_at(noon() + HOUR, async {
            machine.set(the_year(9999));
            while rounds < 100 {
                checkpoint().await;
                clock.advance(SECOND / 4);
                rounds += 1;
            }
        });
        assert!(block.await.is_err());
        assert!(rounds <= 4, "{rounds}");
    });
}

#[test]
fn under_random_steps_of_any_size_no_deadline_is_early_or_over_a_second_late() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        Bench::run(async |t| {
            let deadlines = Vec::from_iter((0..10).map(|_| the_year(rng.u32(1700..9999))));
            let left = std::cell::RefCell::new(deadlines.clone());
            let waits = join_all(deadlines.iter().map(async |&when| {
                both_until(when).await;
                left.borrow_mut().retain(|&other| other != when);
            }));
            let steps = async {
                for latest in (1800..12_000).step_by(100).chain([20_000]) {
                    let first = if latest == 20_000 { 10_000 } else { 1700 };
                    t.machine.set(the_year(rng.u32(first..latest)) + HOUR);
                    sleep(SECOND + SECOND.mul_f64(rng.f64())).await;
                    assert!(
                        left.borrow().iter().all(|&when| when > now()),
                        "seed {seed}"
                    );
                }
            };
            // Those that are due from the start end before the first step.
            join!(waits, async {
                sleep(SECOND).await;
                steps.await
            });
        });
    }
}
