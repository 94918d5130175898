//! Applying a profile and verifying it, now and at boot.

mod commands;
mod confinement;
mod driver_container;
mod host_mounts;
mod late_devices;
mod persist;
mod selection;
mod stand_in;
mod unreadable;
