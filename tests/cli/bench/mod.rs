//! `bench`: its probes, and its A/B rounds.

mod ab;
mod endings;
mod gpu;
mod plain;
