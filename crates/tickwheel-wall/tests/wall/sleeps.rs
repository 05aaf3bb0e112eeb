use std::time::{Duration, SystemTime};

use futures::future::{FusedFuture, join_all};
use futures::{FutureExt, poll};
use tickwheel::{ManualClock, sleep};
use tickwheel_wall::{Simulation, now, sleep_until, timeout_at};

use crate::{Bench, HOUR, MINUTE, SECOND, noon};

#[test]
fn with_no_step_it_is_exact() {
    Bench::run(async |t| {
        let wait = MINUTE + Duration::from_nanos(123);
        sleep_until(noon() + wait).await;
        assert_eq!((t.awake(), now()), (wait, noon() + wait));
    });
}

#[test]
fn a_step_back_puts_it_off() {
    for step_at in [SECOND, MINUTE - SECOND / 1_000] {
        Bench::run(async |t| {
            let back = |machine: &Simulation| machine.set(now() - MINUTE);
            t.meanwhile(step_at, back, sleep_until(noon() + MINUTE))
                .await;
            assert_eq!((t.awake(), now()), (2 * MINUTE, noon() + MINUTE));
        });
    }
}

#[test]
fn one_that_is_made_after_a_step_back_waits_its_whole_time() {
    Bench::run(async |t| {
        sleep_until(noon() + MINUTE).await;
        t.machine.set(noon() - HOUR);
        sleep_until(now() + MINUTE).await;
        assert_eq!(t.awake(), 2 * MINUTE);
    });
}

#[test]
fn a_step_forward_is_noticed_within_a_second() {
    for (step, ends) in [(2 * HOUR, 11 * SECOND), (HOUR - MINUTE, MINUTE)] {
        Bench::run(async |t| {
            let forward = |machine: &Simulation| machine.set(now() + step);
            t.meanwhile(SECOND * 21 / 2, forward, sleep_until(noon() + HOUR))
                .await;
            assert_eq!(t.awake(), ends);
        });
    }
}

#[test]
fn it_can_be_moved_either_way_and_used_again() {
    Bench::run(async |t| {
        let mut nap = sleep_until(noon() + HOUR);
        assert!(poll!(&mut nap).is_pending());
        for (first, then) in [(HOUR, MINUTE), (MINUTE + SECOND, 2 * MINUTE)] {
            nap.reschedule(noon() + first);
            nap.reschedule(noon() + then);
            assert_eq!((nap.when(), nap.is_terminated()), (noon() + then, false));
            (&mut nap).await;
            assert_eq!((t.awake(), nap.is_terminated()), (then, true));
        }
    });
}

#[test]
fn times_that_are_centuries_away_are_due_or_never_come() {
    Bench::run(async |t| {
        let three_centuries = 300 * 365 * 24 * HOUR;
        assert!(
            sleep_until(noon() - three_centuries)
                .now_or_never()
                .is_some()
        );
        let far = sleep_until(noon() + 10 * three_centuries);
        assert!(tickwheel::timeout(MINUTE, far).await.is_err());

        t.machine.set(SystemTime::UNIX_EPOCH - MINUTE);
        sleep_until(SystemTime::UNIX_EPOCH).await;
        assert_eq!(t.awake(), 2 * MINUTE);
    });
}

#[test]
fn under_random_steps_and_suspends_no_deadline_is_early_or_over_a_second_late() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut random = move |most: Duration| most.mul_f64(rng.f64());
        Bench::run(async |t| {
            let deadlines = Vec::from_iter((0..20).map(|_| noon() + random(MINUTE)));
            let left = std::cell::RefCell::new(Vec::from_iter(deadlines.iter().copied()));
            let waits = join_all(deadlines.iter().enumerate().map(async |(index, &when)| {
                if index % 2 == 0 {
                    sleep_until(when).await;
                } else {
                    timeout_at(when, std::future::pending::<()>())
                        .await
                        .unwrap_err();
                }
                assert!(now() >= when, "seed {seed}");
                left.borrow_mut().retain(|&other| other != when);
            }));
            let changes = async {
                while !left.borrow().is_empty() {
                    t.machine
                        .set(now() + random(9 * SECOND) - random(10 * SECOND));
                    t.machine.suspend(random(SECOND));
                    sleep(SECOND + random(3 * SECOND)).await;
                    assert!(
                        left.borrow().iter().all(|&when| when >= now()),
                        "seed {seed}"
                    );
                }
            };
            futures::join!(waits, changes);
        });
    }
}

#[test]
fn a_simulation_ends_when_it_is_dropped() {
    let timer = ManualClock::new().timer();
    drop(timer.enter(|| Simulation::start(SystemTime::UNIX_EPOCH)));
    assert!(now() > SystemTime::UNIX_EPOCH + HOUR);
}

#[test]
#[should_panic = "this thread already has a `Simulation`"]
fn a_second_simulation_is_refused() {
    let _both = [noon(), noon()].map(Simulation::start);
}
