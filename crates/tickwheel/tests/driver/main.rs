//! The driver through its public seam, on a simulated event loop, with no executor.

mod alarms;
#[allow(dead_code)]
mod by_hand;
mod clock_faults;
mod disarming;
mod entries;
mod event_loop;
mod faulty_alarms;
mod handing_on;
mod installing;
mod local;
mod probe;
mod retirement;
mod seam;
mod turning;
