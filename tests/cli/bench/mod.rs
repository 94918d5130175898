//! `bench`: its probes, and its A/B rounds.

mod ab;
mod endings;
mod energy;
mod failures;
mod gpu;
mod plain;
