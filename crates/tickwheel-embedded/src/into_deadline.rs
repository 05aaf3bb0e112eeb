use crate::ticks::NEVER;

/// What can be given as a deadline: a tick, as `u64`, or an `Option<u64>`, where `None` is no
/// deadline. So is `u64::MAX`. The trait is sealed.
///
/// A `Duration` is a limit, not a deadline, and doesn't compile:
///
/// ```compile_fail,E0277
/// fn extend(deadline: tickwheel_embedded::Deadline) {
///     deadline.reschedule(core::time::Duration::from_secs(1));
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a deadline",
    label = "expected a tick: `u64` or `Option<u64>`",
    note = "for a `Duration`, use `reschedule_in`, `timeout`, `scope` or `sleep`",
    note = "for an `embassy_time::Instant`, call `.as_ticks()`"
)]
pub trait IntoDeadline: sealed::Sealed {}

impl IntoDeadline for u64 {}
impl IntoDeadline for Option<u64> {}

mod sealed {
    pub trait Sealed: Into<Option<u64>> {}

    impl Sealed for u64 {}
    impl Sealed for Option<u64> {}
}

#[inline]
pub(crate) fn tick(when: impl IntoDeadline) -> u64 {
    when.into().unwrap_or(NEVER)
}
