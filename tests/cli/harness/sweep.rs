//! A kill before every single write, rename, unlink, fsync, mount and run of a program.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use super::{Machine, Run};

impl Machine {
    /// Kills `command` at each of its steps in turn, after the commands in `setup`. `take_back`
    /// gets each run, and has to leave the machine as it was. Returns the number of steps.
    pub fn kill_at_each_step(
        &self,
        setup: &[&str],
        command: &str,
        take_back: impl Fn(&Run),
    ) -> usize {
        let before = self.snapshot();
        let mut step = 0;
        loop {
            for earlier in setup {
                self.run(earlier).exits(0);
            }
            let run = Run::of(&mut self.interrupted(command, step, Signal::SIGKILL));
            println!("killed at step {step}, after {:?}", self.steps().last());
            take_back(&run);
            self.assert_is(&before);
            if run.status.signal().is_none() {
                run.exits(0);
                return step;
            }
            step += 1;
        }
    }

    /// With a plain rollback after each kill.
    pub fn sweep_kills(&self, setup: &[&str], command: &str) {
        let steps = self.kill_at_each_step(setup, command, |_| {
            self.run("rollback").exits(0);
        });
        assert!(steps > 6, "only {steps} steps were seen");
    }
}
