use core::time::Duration;

use tickwheel_traits::{Elapsed, Timer};

/// Repeats `attempt`, giving each try `each`, until one finishes or `total` has passed.
///
/// A `timeout` around the loop would not do: where the inner of two due blocks reports, the loop
/// would start one more try after the total had passed.
pub async fn retry<F: Future>(
    timer: impl Timer,
    each: Duration,
    total: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<F::Output, Elapsed> {
    let end = timer.now().saturating_add(total);
    loop {
        let try_end = timer.now().saturating_add(each).min(end);
        let outcome = timer.timeout_at(try_end, attempt()).await;
        if outcome.is_ok() || timer.now() >= end {
            return outcome;
        }
    }
}
