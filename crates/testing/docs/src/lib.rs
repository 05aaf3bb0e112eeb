//! Runs the code in the README and in `docs/` as doctests. A published crate can't reach those files.
#![cfg(doctest)]

#[doc = include_str!("../../../../README.md")]
struct Readme;

#[doc = include_str!("../../../../docs/benchmarks.md")]
struct Benchmarks;

#[doc = include_str!("../../../../docs/bridges.md")]
struct Bridges;

#[doc = include_str!("../../../../docs/budgets.md")]
struct Budgets;

#[doc = include_str!("../../../../docs/embedded.md")]
struct Embedded;

#[doc = include_str!("../../../../docs/guide.md")]
struct Guide;

#[doc = include_str!("../../../../docs/libraries.md")]
struct Libraries;

#[doc = include_str!("../../../../docs/migrating.md")]
struct Migrating;

#[doc = include_str!("../../../../docs/portable.md")]
struct Portable;

#[doc = include_str!("../../../../docs/recipes.md")]
struct Recipes;

#[doc = include_str!("../../../../docs/wall-clock.md")]
struct WallClock;
