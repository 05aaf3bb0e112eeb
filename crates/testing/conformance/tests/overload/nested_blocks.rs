//! Nested deadlines that are closer together than one second look.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::time::Duration;

/// The outermost deadline comes while the middle block takes its second look.
#[test]
fn no_code_runs_after_an_inner_block_in_a_poll_that_began_after_the_outermost_deadline() {
    let timer = tickwheel::Timer::background();
    for step in 0..100 {
        let start = timer.now();
        let at = |micros| start + Duration::from_micros(micros);
        let (end, poll_began) = (at(3_600 + 30 * step), Cell::new(start));
        let innermost = async {
            _ = timer.timeout_at(at(3_000), pending::<()>()).await;
            pending::<()>().await
        };
        let mut outermost = pin!(timer.timeout_at(end, async {
            _ = timer.timeout_at(at(3_500), innermost).await;
            assert!(poll_began.get() <= end, "step {step}");
        }));
        _ = futures::executor::block_on(poll_fn(|cx| {
            poll_began.set(timer.now());
            outermost.as_mut().poll(cx)
        }));
    }
}
