//! What `inspect`, `compare` and `topo` say of a machine.

mod captures;
mod compare;
mod inspect;
mod topo;
mod topo_cable;
mod topo_file;
