//! The option `--wait`.

use std::time::Duration;

use crate::journal::LeaseName;

/// The prologs and epilogs of a node's jobs run at the same time.
const FOR_A_LEASE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Wait {
    /// Wait this long for another run to finish [default: 60 with --lease, else 0]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    wait: Option<Duration>,
}

impl Wait {
    pub fn limit(&self, lease: Option<&LeaseName>) -> Duration {
        match (self.wait, lease) {
            (Some(limit), _) => limit,
            (None, Some(_)) => FOR_A_LEASE,
            (None, None) => Duration::ZERO,
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds @ 0.0..=86400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give a number of seconds from 0 to 86400"),
    }
}
