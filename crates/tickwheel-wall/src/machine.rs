use std::time::SystemTime;

use tickwheel::{Instant, Timer};

/// The three clocks of a machine, real or simulated.
pub(crate) trait Machine: Send + Sync + 'static {
    /// The timer to wait on. Its clock may stand still while the machine is suspended.
    fn monotonic(&self) -> &Timer;

    /// A clock that never steps, and goes on while the machine is suspended.
    fn continuous(&self) -> Instant;

    /// The date and time, which may step either way.
    fn wall(&self) -> SystemTime;
}
