//! JSON Schemas of every command's output, from the types that print it.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

use super::{
    AbReport, Captured, CpuBind, Diagnosis, Envelope, Environment, FleetReport, Inspection,
    JournalStatus, Netplan, Optimized, Probed, ProfileCheck, ProfileList, ProfileShow, Reclaimed,
    Settings, TopologyReport,
};
use crate::error::Failure;
use crate::profile::Imported;

/// A command that could not start.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it is only described")]
struct CouldNotStart {
    schema: u32,
    version: String,
    command: String,
    warnings: Vec<String>,
    error: Failure,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it is only described")]
enum Output<R: 'static> {
    Report(Envelope<'static, R>),
    Error(CouldNotStart),
}

fn of<R: JsonSchema + 'static>(name: &'static str) -> (&'static str, Schema) {
    let mut schema = SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator()
        .into_root_schema_for::<Output<R>>();
    schema.insert(
        "title".to_owned(),
        format!("dgx-tune output: {name}").into(),
    );
    (name, schema)
}

/// `settings` is the output of plan, apply, verify, rollback and boot. `doctor` is also that of
/// `topo --check`.
pub fn schemas() -> Vec<(&'static str, Schema)> {
    vec![
        of::<Settings>("settings"),
        of::<JournalStatus>("status"),
        of::<ProfileList>("profile-list"),
        of::<ProfileShow>("profile-show"),
        of::<ProfileCheck>("profile-check"),
        of::<Captured>("profile-capture"),
        of::<Imported>("profile-import"),
        of::<Inspection>("inspect"),
        of::<Diagnosis>("doctor"),
        of::<FleetReport>("compare"),
        of::<Reclaimed>("reclaim"),
        of::<TopologyReport>("topo"),
        of::<CpuBind>("topo-cpu-bind"),
        of::<Netplan>("topo-netplan"),
        of::<Environment>("env"),
        of::<Probed>("bench"),
        of::<AbReport>("bench-ab"),
        of::<Optimized>("optimize"),
    ]
}
