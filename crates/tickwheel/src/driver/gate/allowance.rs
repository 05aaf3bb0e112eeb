//! How much of a thread's time may go to bodies that are past their deadline.
//!
//! The [gate](super) polls such a body again, in case its reply came in time. Under overload each
//! of those polls lets a doomed request take another step, and the timeout would shed no load. So polls
//! that leave an overdue body pending may take a tenth of the thread's time, and 20 ms in a burst.

use std::cell::Cell;

use crate::sync::per_thread;
use crate::time::{MILLISECOND, system};

const BURST: u64 = 20 * MILLISECOND;
const SHARE: u64 = 10;

/// A poll that is shorter did no work. It is free, so that any number of bodies can wait out a stall.
const SHORTEST_CHARGED: u64 = 5_000;

/// One long poll among short ones was probably preempted, and is charged no more than this.
const MOST_FOR_AN_OUTLIER: u64 = 2 * MILLISECOND;

/// In nanoseconds of the system clock.
#[derive(Clone, Copy)]
struct Account {
    debt: u64,
    updated_at: u64,
    last_cost: u64,
}

per_thread!(static ACCOUNT: Cell<Account> = Cell::new(Account { debt: 0, updated_at: 0, last_cost: 0 }));

/// Charges the poll that `began` then, if it was timed, and returns whether the allowance is used up.
pub(super) fn charge(began: Option<u64>) -> bool {
    let mut account = ACCOUNT.with(Cell::get);
    if !system::HAS_CLOCK {
        return false;
    }
    let now = system::now().as_nanos();
    let repaid = now.saturating_sub(account.updated_at) / SHARE;
    // An inner block has already been charged for the time up to `updated_at`.
    let cost = began.map_or(0, |began| now.saturating_sub(began.max(account.updated_at)));
    if cost >= SHORTEST_CHARGED {
        account.debt += cost.min(account.last_cost.max(MOST_FOR_AN_OUTLIER));
    }
    if began.is_some_and(|began| began >= account.updated_at) {
        account.last_cost = cost;
    }
    account.debt = account.debt.saturating_sub(repaid);
    (account.debt, account.updated_at) = (account.debt.min(BURST + MOST_FOR_AN_OUTLIER), now);
    ACCOUNT.with(|it| it.set(account));
    account.debt > BURST
}

/// This thread's latest reading of the system clock for a charge. Under overload it is recent, and so
/// shows that a block is overdue without another reading.
#[inline]
pub(super) fn last_reading() -> u64 {
    // It has no destructor, so this can't fail; but `with` isn't inlined.
    ACCOUNT.try_with(|it| it.get().updated_at).unwrap_or(0)
}
