//! What users see of the API: its types, its errors and traces, and the crates' dependencies.

mod compiler;
mod errors;
mod explanations;
mod hidden_items;
mod instant;
mod layers;
#[path = "../support/mod.rs"]
mod support;
mod types;

use support::*;
