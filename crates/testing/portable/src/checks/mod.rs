//! On a real clock the machine may stall, so wherever two deadlines race they are far apart.

mod downloads;
mod rules;
mod sends;

use core::time::Duration;

use tickwheel_traits::Timer;

/// Runs [`download`](crate::download), [`retry`](crate::retry) and [`Sender`](crate::Sender) against
/// scripted peers, and checks the rules of the traits. It takes under two seconds of the timer's
/// time. On firmware it needs three slots: one for its task, and two for scopes.
///
/// # Panics
///
/// On a wrong outcome, or if anything ends early, or more than `lateness` late.
pub async fn check_all(timer: impl Timer, lateness: Duration) {
    let checks = Checks { timer, lateness };
    checks.a_steady_download_outlasts_its_idle_limit().await;
    checks.a_download_that_falls_silent_expires().await;
    checks.a_download_reports_the_error_of_its_source().await;
    checks.a_sender_backs_off_until_it_is_acknowledged().await;
    checks.a_sender_gives_up_at_its_limit().await;
    checks.a_sender_does_not_transmit_at_its_limit().await;
    checks
        .a_retry_starts_no_try_once_its_total_has_passed()
        .await;
    checks.a_retry_ends_with_the_first_try_that_finishes().await;
    checks.a_limit_starts_at_the_call().await;
    checks.a_waiting_sleep_moves_both_ways().await;
    checks.a_deadline_moves_earlier_from_never().await;
    checks
        .a_ready_body_wins_and_a_pending_one_is_dropped()
        .await;
    checks.a_sleep_until_a_time_ends_then().await;
    checks.a_timeout_at_a_time_expires_then().await;
    checks
        .sleeps_that_are_always_ready_yield_and_can_be_timed_out()
        .await;
    checks.a_handle_that_outlives_its_block_does_nothing().await;
}

struct Checks<T> {
    timer: T,
    lateness: Duration,
}

impl<T: Timer> Checks<T> {
    #[track_caller]
    fn assert_about(&self, took: Duration, least: Duration) {
        assert!(took >= least, "early: {took:?} of {least:?}");
        assert!(took <= least + self.lateness, "late: {took:?} of {least:?}");
    }

    #[track_caller]
    fn assert_took(&self, start: Duration, millis: u64) {
        self.assert_about(self.timer.now() - start, ms(millis));
    }
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
