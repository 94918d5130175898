//! Stopping and starting services. None of this makes systemd reload.

use std::io;
use std::time::{Duration, Instant};

use crate::host::Host;

/// By default, systemd itself kills a service that has not stopped after 90 seconds.
const PATIENCE: Duration = Duration::from_secs(120);

impl Host {
    pub fn stop_service(&self, service: &str) -> io::Result<()> {
        self.run_job("stop", service)
    }

    pub fn start_service(&self, service: &str) -> io::Result<()> {
        self.run_job("start", service)
    }

    /// Runs `command` as a service that has no file, and does not wait for it.
    pub fn start_transient_service(
        &self,
        service: &str,
        description: &str,
        command: &[&str],
    ) -> io::Result<()> {
        // One that has failed keeps its name. systemctl complains if there is none.
        self.run_job("reset-failed", service).ok();
        let unit = format!("--unit={service}");
        let description = format!("--description={description}");
        let options = ["--no-block", &unit, &description, "--"];
        self.run_program("systemd-run", &[&options, command].concat())?;
        Ok(())
    }

    /// A job can wait for ever: for a service that hangs, or for the very unit that runs us.
    fn run_job(&self, verb: &str, service: &str) -> io::Result<()> {
        let seconds = PATIENCE.as_secs().to_string();
        let command = [
            &seconds,
            "systemctl",
            "--no-ask-password",
            verb,
            "--",
            service,
        ];
        let begun = Instant::now();
        match self.run_program("timeout", &command) {
            Ok(_) => Ok(()),
            Err(_) if begun.elapsed() >= PATIENCE => Err(io::Error::other(format!(
                "{service} did not {verb} within {seconds} seconds; see `systemctl list-jobs`"
            ))),
            Err(error) => Err(error),
        }
    }
}
