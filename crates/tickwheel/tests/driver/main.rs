//! The driver through its public seam, on a simulated event loop, with no executor.

mod alarms;
mod clock_faults;
mod entries;
mod event_loop;
mod handing_on;
mod installing;
mod probe;
mod retirement;
mod turning;
