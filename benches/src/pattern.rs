use fastrand::Rng;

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Arm,
    Move,
    /// Cancel, and then arm.
    Replace,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    pub action: Action,
    pub id: u32,
    pub when: u64,
}

impl Pattern {
    /// What a visit does to a timer, and the limit that it sets.
    pub(crate) fn visit(
        self,
        id: u32,
        is_armed: bool,
        window: u64,
        rng: &mut Rng,
    ) -> Option<(Action, u64)> {
        let is_silent = id % 100 == 99;
        let action = match self {
            _ if !is_armed => Action::Arm,
            Pattern::Heartbeats if !is_silent => Action::Move,
            Pattern::Requests if !is_silent => Action::Replace,
            Pattern::Retransmits => Action::Move,
            _ => return None,
        };
        let limit = match self {
            Pattern::Heartbeats | Pattern::Requests => window,
            Pattern::Retransmits | Pattern::Expiry => rng.u64(1..=window),
        };
        Some((action, limit))
    }
}
