//! Shields and checkpoints.

mod bounds;
mod holding;
