//! The commands that prepare a job or start it.

mod env;
mod numbering;
mod reclaim;
mod run;
mod switch_ports;
