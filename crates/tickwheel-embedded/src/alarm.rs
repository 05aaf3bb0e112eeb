/// A clock and one interrupt: all that a [`Timer`](crate::Timer) needs of the hardware.
///
/// Implement it for a 64-bit clock. For a counter that wraps, implement
/// [`Counter`](crate::Counter) instead: that needs interrupts of its own to keep time.
///
/// The interrupt's handler must call [`Timer::on_alarm`](crate::Timer::on_alarm). Both methods may
/// be called inside a critical section, so they should be short, and must not use the timer.
pub trait Alarm: Sync + 'static {
    /// Ticks in a second. The compiler refuses zero.
    const TICK_HZ: u64;

    /// The current tick. It must not wrap, however long it goes unread.
    ///
    /// If it steps back, as a mock clock does when it is reset, deadlines keep their ticks and
    /// expire when the clock reaches them.
    fn now(&self) -> u64;

    /// Asks for the interrupt at tick `at`, in place of any earlier request. `None` means that the
    /// timer needs none.
    ///
    /// If `at` is still ahead when this returns, the interrupt must come. It may come early, as
    /// when `at` is beyond the hardware's range; if it comes late, timers are late by as much.
    ///
    /// If `at` has been reached when this returns, the interrupt need not come: the timer reads
    /// the clock afterwards, and deals with it.
    fn set(&self, at: Option<u64>);
}
