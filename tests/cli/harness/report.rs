//! The JSON that a command printed.

use serde_json::Value;

use super::Run;

pub struct Report {
    pub json: Value,
    run: Run,
}

impl From<Run> for Report {
    #[track_caller]
    fn from(run: Run) -> Self {
        let Ok(json @ Value::Object(_)) = serde_json::from_str(&run.stdout) else {
            panic!("expected one JSON object, got {run}");
        };
        assert_eq!(json["schema"], 1, "{run}");
        Self { json, run }
    }
}

impl Report {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        self.run.exits(code);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        self.run.says(text);
        self
    }

    /// Expects the knob to be listed, with this status for every instance.
    #[track_caller]
    pub fn has(&self, knob: &str, status: &str) -> &Self {
        let found = self.column(knob, "status");
        let right = !found.is_empty() && found.iter().all(|found| *found == status);
        assert!(
            right,
            "expected {knob} {status}, got {found:?} in {}",
            self.run
        );
        self
    }

    #[track_caller]
    pub fn lacks(&self, knob: &str) -> &Self {
        let found = self.column(knob, "status");
        assert!(found.is_empty(), "expected no {knob} in {}", self.run);
        self
    }

    /// One field of each row of a knob. An absent field is empty.
    pub fn column(&self, knob: &str, field: &str) -> Vec<&str> {
        let rows = self.rows().filter(|row| row["knob"] == knob);
        rows.map(|row| row[field].as_str().unwrap_or("")).collect()
    }

    /// The instances of a knob that have this status.
    pub fn instances(&self, knob: &str, status: &str) -> Vec<&str> {
        let rows = self
            .rows()
            .filter(|row| row["knob"] == knob && row["status"] == status);
        rows.filter_map(|row| row["instance"].as_str()).collect()
    }

    /// The distinct tuners that have a row with this status, sorted.
    pub fn tuners(&self, status: &str) -> Vec<&str> {
        let rows = self.rows().filter(|row| row["status"] == status);
        let mut tuners: Vec<_> = rows.filter_map(|row| row["tuner"].as_str()).collect();
        tuners.sort_unstable();
        tuners.dedup();
        tuners
    }

    /// One of doctor's findings.
    #[track_caller]
    pub fn check(&self, name: &str) -> &Value {
        let Some(check) = self.checks().find(|check| check["name"] == name) else {
            panic!("expected the check {name} in {}", self.run);
        };
        check
    }

    #[track_caller]
    pub fn checks(&self) -> impl Iterator<Item = &Value> {
        self.json["checks"]
            .as_array()
            .expect("the report has checks")
            .iter()
    }

    /// Expects doctor to have found nothing to worry about.
    #[track_caller]
    pub fn is_healthy(&self) {
        let worrying = |check: &&Value| {
            ["warn", "fail", "unknown"]
                .iter()
                .any(|it| check["status"] == *it)
        };
        assert_eq!(
            self.checks().filter(worrying).collect::<Vec<_>>(),
            [&Value::Null; 0]
        );
        self.exits(0);
    }

    pub fn rows(&self) -> impl Iterator<Item = &Value> {
        self.json["settings"].as_array().into_iter().flatten()
    }
}
