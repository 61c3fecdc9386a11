//! A shopping-cart service: each cart lives in a Redis hash and is written back to MySQL.
//!
//! `docs/architecture.md` has the glossary and the module map, and traces one write through these files.
//!
//! The library serves the binary, its tests and its benchmark. It is not a stable API.

mod api;
mod batcher;
mod cache;
mod cart;
pub mod cli;
mod clock;
pub mod dev;
mod fault;
mod fence;
mod flush;
mod metrics;
mod outage;
mod pace;
mod retry;
mod runs;
mod service;
mod store;
