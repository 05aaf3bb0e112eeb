//! Converting between quinn's instants and tickwheel's.

pub(crate) use platform::{Instant, from_quinn, to_quinn};

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
mod platform {
    pub use std::time::Instant;

    pub fn from_quinn(instant: Instant) -> tickwheel::Instant {
        instant.into()
    }

    pub fn to_quinn(instant: tickwheel::Instant) -> Instant {
        instant.into()
    }
}

/// `std` has no clock here, so quinn uses that of web-time.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
mod platform {
    use std::sync::LazyLock;
    use std::time::Duration;

    pub use web_time::Instant;

    /// Stands for tickwheel's origin. quinn only compares the instants that its runtime gives it, so
    /// any will do.
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

    pub fn from_quinn(instant: Instant) -> tickwheel::Instant {
        tickwheel::Instant::from_nanos(0) + instant.saturating_duration_since(*ORIGIN)
    }

    pub fn to_quinn(instant: tickwheel::Instant) -> Instant {
        *ORIGIN + Duration::from_nanos(instant.as_nanos())
    }
}
