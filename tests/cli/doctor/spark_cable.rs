//! The cable between two Sparks.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{SPARK, SPARK_OEM};

#[test]
fn connectx() {
    diagnose(SPARK, "spark.connectx", &[("ok", "4", as_it_is)]);
    diagnose(
        SPARK_OEM,
        "spark.connectx",
        &[("not_applicable", "no cable", as_it_is)],
    );
}
