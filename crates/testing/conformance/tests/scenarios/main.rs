//! Behaviour that is the same on every executor. Each scenario is written once.

mod blocking_code;
mod budgets;
mod cancelling;
mod cancelling_busy_blocks;
mod deadlines;
mod delay_queue;
mod extremes;
mod fairness;
mod idle;
mod interval;
mod nesting;
mod orphans;
mod scale;
mod shields;
mod sleeps;
mod suspend;
