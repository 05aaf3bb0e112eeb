use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures::channel::oneshot;
use futures::poll;
use tickwheel::{ElapsedKind, ManualClock, budget, current_deadline, interruptible, shield, sleep};
use tickwheel_wall::{Simulation, now, timeout_at};

use crate::{Bench, HOUR, MINUTE, SECOND, noon};

fn time_left() -> Duration {
    current_deadline().unwrap() - tickwheel::now()
}

#[test]
fn a_ready_body_wins_and_an_expiry_names_the_call() {
    Bench::run(async |t| {
        assert_eq!(timeout_at(noon() - HOUR, async { 7 }).await, Ok(7));
        let (block, line) = (timeout_at(noon() + MINUTE, pending::<()>()), line!());
        assert_eq!(block.when(), noon() + MINUTE);
        let elapsed = block.await.unwrap_err();
        assert_eq!((elapsed.kind(), t.awake()), (ElapsedKind::Deadline, MINUTE));
        assert!(format!("{elapsed:#}").contains(&format!("blocks.rs:{line}")));
    });
}

#[test]
fn the_current_deadline_follows_each_step() {
    Bench::run(async |t| {
        let block = timeout_at(noon() + HOUR, async {
            sleep(MINUTE).await;
            assert_eq!(time_left(), 59 * MINUTE);
            t.machine.set(noon() - HOUR);
            sleep(SECOND / 10).await;
            assert_eq!(time_left(), 2 * HOUR - SECOND / 10);
            t.machine.set(noon() + 50 * MINUTE);
            assert_eq!(time_left(), 10 * MINUTE);
            t.machine.suspend(MINUTE);
            assert_eq!(time_left(), 9 * MINUTE);
        });
        block.await.unwrap();
    });
}

#[test]
fn a_step_does_not_move_a_sleep_in_the_body() {
    for wall in [noon() - HOUR, noon() + HOUR] {
        Bench::run(async |t| {
            let block = timeout_at(noon() + 2 * HOUR, async { sleep(MINUTE).await });
            t.meanwhile(SECOND, |machine| machine.set(wall), block)
                .await
                .unwrap();
            assert_eq!(t.awake(), MINUTE);
        });
    }
}

#[test]
fn a_shield_holds_it_off() {
    Bench::run(async |t| {
        let block = timeout_at(noon() + HOUR, async {
            shield(sleep(MINUTE)).await;
            pending::<()>().await;
        });
        let past_it = |machine: &Simulation| machine.set(noon() + 2 * HOUR);
        assert!(t.meanwhile(SECOND, past_it, block).await.is_err());
        assert_eq!(t.awake(), MINUTE);
    });
}

#[test]
fn a_step_back_while_a_shield_holds_it_gives_the_time_back() {
    Bench::run(async |t| {
        let block = timeout_at(noon() + SECOND, async {
            shield(sleep(MINUTE)).await;
            pending::<()>().await;
        });
        let back = |machine: &Simulation| machine.set(now() - HOUR);
        assert!(t.meanwhile(2 * SECOND, back, block).await.is_err());
        assert_eq!((t.awake(), now()), (HOUR + SECOND, noon() + SECOND));
    });
}

#[test]
fn a_step_back_does_not_lengthen_a_clean_up() {
    Bench::run(async |t| {
        let block = timeout_at(noon() + SECOND, async {
            let ending = interruptible(pending::<()>()).await.unwrap_err();
            ending.clean_up(MINUTE, pending::<()>()).await;
        });
        let back = |machine: &Simulation| machine.set(now() - HOUR);
        assert!(t.meanwhile(2 * SECOND, back, block).await.is_err());
        assert_eq!(t.awake(), SECOND + MINUTE);
    });
}

#[test]
fn a_child_ends_with_it_and_no_sooner_after_a_step_back() {
    Bench::run(async |t| {
        let (send, receive) = oneshot::channel();
        let parent = timeout_at(noon() + MINUTE, async {
            send.send(budget()).unwrap();
            pending::<()>().await;
        });
        let child = async {
            let outcome = receive.await.unwrap().run(pending::<()>()).await;
            assert_eq!((t.awake(), now()), (2 * MINUTE, noon() + MINUTE));
            outcome
        };
        let back = |machine: &Simulation| machine.set(now() - MINUTE);
        let parent = t.meanwhile(MINUTE - SECOND / 2, back, parent);
        let (parent, child) = futures::join!(parent, child);
        assert_eq!(parent.unwrap_err(), child.unwrap_err());
    });
}

#[test]
fn a_step_back_between_the_wake_and_the_poll_is_respected() {
    let clock = ManualClock::new();
    clock.block_on(async {
        let machine = Simulation::start(noon());
        let mut block = pin!(timeout_at(noon() + SECOND, pending::<()>()));
        let mut nap = tickwheel_wall::sleep_until(noon() + SECOND);
        assert!(poll!(&mut block).is_pending() && poll!(&mut nap).is_pending());
        clock.advance(SECOND);
        machine.set(noon());
        assert!(poll!(&mut block).is_pending() && poll!(&mut nap).is_pending());
        assert!(block.await.is_err());
        assert_eq!(now(), noon() + SECOND);
    });
}

/// Nothing is armed, so no watcher runs, and nothing polls the block anew.
#[test]
fn a_body_that_never_waits_sees_its_deadline_come_after_a_step_back() {
    Bench::run(async |t| {
        let mut minutes = 0;
        let block = timeout_at(noon() + 10 * MINUTE, async {
            t.machine.set(noon() - 5 * MINUTE);
            while minutes < 60 {
                tickwheel::checkpoint().await;
                t.machine.suspend(MINUTE);
                minutes += 1;
            }
        });
        assert!(block.await.is_err());
        assert_eq!(minutes, 15);
    });
}
