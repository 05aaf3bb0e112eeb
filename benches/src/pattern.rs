use crate::Mix;

/// What is done to the timers. They are visited in a random order, again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pattern {
    /// Each visit moves the deadline to one window from now; 1 timer in 100 is left to expire
    Heartbeats,
    /// Each visit cancels a timeout and arms a new one; 1 in 100 is left to expire
    Requests,
    /// Each visit moves the deadline to a random time within a window, so earlier or later
    Retransmits,
    /// Every timer is armed at a random time within a window, and all expire
    Expiry,
    /// Each visit draws what happens to the timer from these shares
    #[value(skip)]
    Mix(Mix),
}
