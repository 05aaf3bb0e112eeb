/// A clock and one interrupt: all that a [`Timer`](crate::Timer) needs of the hardware.
///
/// The interrupt's handler must call [`Timer::on_alarm`](crate::Timer::on_alarm). Both methods may
/// be called inside a critical section, so they should be short, and must not use the timer.
pub trait Alarm: Sync + 'static {
    /// Ticks in a second. The compiler refuses zero.
    const TICK_HZ: u64;

    /// The current tick. It never goes back or wraps, so extend a narrow counter to 64 bits.
    fn now(&self) -> u64;

    /// Asks for the interrupt at tick `at`, in place of any earlier request. `None` withdraws it.
    ///
    /// If `at` is still ahead when this returns, the interrupt must come. It may come early, as
    /// when `at` is beyond the hardware's range; if it comes late, timers are late by as much.
    ///
    /// If `at` has been reached when this returns, the interrupt need not come: the timer reads
    /// the clock afterwards, and deals with it.
    fn set(&self, at: Option<u64>);
}
