//! Applying a profile and verifying it, now and at boot.

mod commands;
mod confinement;
mod persist;
mod selection;
mod stand_in;
mod unreadable;
