//! Behaviour that is the same on every executor. Each scenario is written once.

mod deadlines;
mod nesting;
