//! The commands that prepare a job or start it.

mod containers;
mod enroot;
mod env;
mod leases;
mod leases_and_others;
mod numbering;
mod own_variables;
mod reclaim;
mod run;
mod switch_ports;
mod waiting;
