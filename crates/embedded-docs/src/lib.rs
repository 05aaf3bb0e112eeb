//! Compiles the code in `docs/embedded.md`, which a published crate can't reach.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedded.md")]
struct Manual;
