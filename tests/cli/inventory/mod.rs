//! What `inspect`, `compare` and `topo` say of a machine.

mod captures;
mod compare;
mod cpu_lists;
mod inspect;
mod topo;
mod topo_cable;
mod topo_file;
