use super::{Instant, NEVER};

/// What can be given as a deadline: an [`Instant`], a [`std::time::Instant`], or an
/// `Option<Instant>`, where `None` is no deadline. The trait is sealed.
///
/// A `Duration` is a limit, not a deadline, and a `SystemTime` can jump. Neither compiles:
///
/// ```compile_fail,E0277
/// let mut sleep = tickwheel::sleep_until(None);
/// sleep.reschedule(std::time::Duration::from_secs(1));
/// ```
///
/// ```compile_fail,E0277
/// tickwheel::timeout_at(std::time::SystemTime::now(), async {});
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a deadline",
    label = "expected `tickwheel::Instant`, `std::time::Instant` or `Option<tickwheel::Instant>`",
    note = "for a `Duration`, use `reschedule_in`, `timeout`, `scope` or `sleep`",
    note = "for a `SystemTime`, use `sleep_until` or `timeout_at` from the crate `tickwheel-wall`",
    note = "for a `tokio::time::Instant`, call `.into_std()`"
)]
pub trait IntoDeadline: sealed::Sealed {}

impl IntoDeadline for Instant {}
impl IntoDeadline for std::time::Instant {}
impl IntoDeadline for Option<Instant> {}

mod sealed {
    use super::Instant;

    pub trait Sealed {
        fn instant(self) -> Option<Instant>;
    }

    impl Sealed for Instant {
        #[inline]
        fn instant(self) -> Option<Instant> {
            Some(self)
        }
    }

    impl Sealed for std::time::Instant {
        #[inline]
        fn instant(self) -> Option<Instant> {
            Some(self.into())
        }
    }

    impl Sealed for Option<Instant> {
        #[inline]
        fn instant(self) -> Option<Instant> {
            self
        }
    }
}

/// The deadline as a tick of the wheel, `NEVER` at most.
#[inline]
pub(crate) fn ticks(when: impl IntoDeadline) -> u64 {
    when.instant().map_or(NEVER, Instant::as_nanos).min(NEVER)
}
