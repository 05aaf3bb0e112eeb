//! Which timers say that they are in virtual time.

use tickwheel::{ManualClock, Timer};

use crate::{paused_tokio, tokio_with_two_workers};

#[test]
fn a_manual_clock_is_virtual_and_the_system_clock_is_not() {
    assert!(ManualClock::new().timer().is_virtual());
    assert!(!Timer::background().is_virtual());
    assert!(!tickwheel_smol::timer().is_virtual());
}

#[test]
fn a_runtime_that_is_not_paused_is_not_virtual() {
    let runtime = tokio_with_two_workers();
    let timer = runtime.block_on(async { tickwheel_tokio::timer() });
    assert!(!timer.is_virtual());
}

#[test]
fn a_runtime_is_virtual_just_while_it_is_paused_from_any_thread() {
    let runtime = paused_tokio();
    let timer = runtime.block_on(async { tickwheel_tokio::timer() });
    let steps: [(fn(), bool); 3] = [
        (|| (), true),
        (tokio::time::resume, false),
        (tokio::time::pause, true),
    ];
    for (step, is_virtual) in steps {
        runtime.block_on(async {
            step();
            assert_eq!(timer.is_virtual(), is_virtual);
        });
        assert_eq!(timer.is_virtual(), is_virtual);
    }
}
