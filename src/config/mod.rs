//! Other programs' files, each read one way: as its owner reads it.

pub mod limits;
pub mod nvidia_smi;
pub mod systemd;
