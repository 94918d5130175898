//! Compare and reconcile. The only writer of knobs.
//!
//! A [`Plan`] brings each wanted knob to its value and each other journaled knob back to its
//! baseline. Apply, a change of profile, rollback and the boot run differ only in what is wanted.

mod companions;
mod compare;
mod execute;
mod guards;
mod observe;
mod ownership;
mod plan;
mod planner;
mod reconcile;
mod record;
mod row;
mod trial;

pub use compare::{compare, leftovers};
pub use plan::{Intent, Plan};
pub use reconcile::{Ending, OnFailure, Reconciled, apply, undo};
pub use row::{Row, Status};
pub use trial::{end_trial, try_out};
