//! The program that tests name with the hidden `--stand-in`, in place of all that is no file.
//!
//! It is run as `PROGRAM --root=DIR WORDS...`, with the words that `actions/` gives.
//!
//! - In place of a program, it prints and exits as that program would.
//! - In place of a system call, it prints `{"Ok": RESULT}` or `{"Err": ERRNO}`, and exits 0.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Command, Output};
use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::error::{Failure, FailureKind};
use crate::host::Host;
use crate::host::trust::{NamedCode, open_named};

/// Who runs programs, and makes the system calls that are not about files.
pub enum Executor<'a> {
    Machine,
    StandIn(&'a StandIn),
    /// Under `--root` without a stand-in.
    Nobody,
}

pub struct StandIn {
    program: File,
    /// `--root=DIR`. As the first argument, it also stops `env` or a shell from running the rest.
    root_option: OsString,
}

impl Host {
    pub fn use_stand_in(&mut self, program: &Path) -> Result<(), Failure> {
        let tree = self.tree.as_mut().and_then(Rc::get_mut);
        let imitation = tree.filter(|tree| !tree.has_real_kernel);
        let Some(tree) = imitation else {
            return Err(Failure::new(
                FailureKind::Usage,
                "--stand-in works only on a tree, without the real /proc and /sys",
                "give --root a directory that stands in for /",
            ));
        };
        let mut root_option = OsString::from("--root=");
        root_option.push(&tree.path);
        tree.stand_in = Some(StandIn {
            program: open_named(program, NamedCode::StandIn)?,
            root_option,
        });
        self.find_nvml();
        Ok(())
    }

    pub(in crate::host) fn executor(&self) -> Executor<'_> {
        let Some(tree) = &self.tree else {
            return Executor::Machine;
        };
        match &tree.stand_in {
            Some(stand_in) => Executor::StandIn(stand_in),
            None => Executor::Nobody,
        }
    }
}

impl StandIn {
    pub fn run(&self, words: &[&str]) -> io::Result<Output> {
        // It runs from the descriptor that was checked, so that nobody can swap the file.
        Command::new("/proc/self/fd/0")
            .stdin(self.program.try_clone()?)
            .arg(&self.root_option)
            .args(words)
            .current_dir("/")
            .output()
    }

    pub fn system_call<T: DeserializeOwned>(&self, words: &[&str]) -> io::Result<T> {
        let output = self.run(words)?;
        // A broken stand-in must not pass for an errno: ENOENT would close a journal entry.
        if !output.status.success() {
            let why = format!("the stand-in ended with {}", output.status);
            return Err(io::Error::other(why));
        }
        let answer: Result<T, i32> = serde_json::from_slice(&output.stdout)?;
        answer.map_err(io::Error::from_raw_os_error)
    }
}
