//! NVML, kept in a child process so that a hung driver can be abandoned.

mod child;
mod deadlines;
mod details;
mod driver_container;
mod error;
mod fabric;
mod protocol;
mod query;
mod raw;
mod survey;
mod worker;
mod workload;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::Host;
use super::trust::{NamedCode, open_named};
use crate::error::Failure;
use child::{Reply, Worker};
use protocol::{Question, Surveyed};

pub use deadlines::Deadlines;
pub use details::{Details, FarEnd, Load, NvLink, RecoveryAction, Versions};
pub use error::{Error, ErrorCause};
pub use fabric::{FabricFault, FabricRegistration, FabricState};
pub use protocol::{Call, GpuIdentity, GpuProcess, PowerRange};
pub use query::Query;
pub use worker::serve;
pub use workload::{CurrentProfiles, ProfileConflicts, ProfileMask};

/// One hang may be one sick GPU. A second is the driver, and each further try costs a deadline.
const MOST_HANGS: usize = 2;
const LIBRARY_NAME: &str = "libnvidia-ml.so.1";

#[derive(Default)]
pub struct Options {
    pub library: Option<PathBuf>,
    pub deadlines: Deadlines,
}

/// A GPU that does not answer keeps its place, so that it cannot hide the others.
pub type Listing = Result<Vec<Result<GpuIdentity, Error>>, Error>;

/// Where NVML is loaded from.
#[derive(Clone)]
enum NvmlFile {
    /// Wherever the dynamic loader finds it.
    System,
    /// By `--nvml-library`.
    Named(PathBuf),
    DriverContainers(PathBuf),
    Unusable(Error),
}

pub struct Client {
    library: NvmlFile,
    pub deadlines: Deadlines,
    worker: RefCell<Option<Worker>>,
    hangs: RefCell<BTreeMap<Hung, Error>>,
    gpus: OnceCell<Listing>,
}

/// What is blamed for a hang or a crash, and is not asked again.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Hung {
    Gpu(u32),
    Driver,
}

impl Host {
    /// Finds the library as things stand now, unless one was named.
    pub(super) fn find_nvml(&mut self) {
        if self.nvml.is_named() {
            return;
        }
        self.nvml.library = if let Some(library) = self.driver_containers_library() {
            library
        } else if self.root().is_some() {
            // This machine's GPUs are not a tree's.
            let why = "under --root, GPUs are seen only through --nvml-library";
            NvmlFile::Unusable(Error::other(why))
        } else {
            NvmlFile::System
        };
    }
}

impl Client {
    /// `Host::find_nvml` completes it.
    pub(super) fn new(options: Options) -> Result<Self, Failure> {
        let mut library = NvmlFile::System;
        if let Some(path) = &options.library {
            open_named(path, NamedCode::NvmlLibrary)?;
            // With a slash, the worker takes it for a file and not for a name to search for.
            library = NvmlFile::Named(PathBuf::from(".").join(path));
        }
        Ok(Self::unstarted(library, options.deadlines))
    }

    fn unstarted(library: NvmlFile, deadlines: Deadlines) -> Self {
        Self {
            library,
            deadlines,
            worker: RefCell::default(),
            hangs: RefCell::default(),
            gpus: OnceCell::new(),
        }
    }

    /// Another client with the same options, which remembers no answer.
    pub(super) fn afresh(&self) -> Self {
        Self::unstarted(self.library.clone(), self.deadlines.clone())
    }

    /// Whether `--nvml-library` was given.
    pub fn is_named(&self) -> bool {
        matches!(self.library, NvmlFile::Named(_))
    }

    /// The first use starts NVML.
    pub fn gpus(&self) -> &Listing {
        self.gpus.get_or_init(|| self.list_gpus())
    }

    fn list_gpus(&self) -> Listing {
        // A library that cannot even count is broken, not merely short of a feature.
        let count: u32 = self
            .request(&Question::Count)
            .map_err(Error::into_failure)?;
        let mut gpus = vec![];
        for index in 0..count {
            gpus.push(self.ask(index, Call::Identity));
        }
        Ok(gpus)
    }

    /// Ends the worker, which the next question starts again.
    pub fn stop(&self) {
        self.worker.take();
    }

    pub fn versions(&self) -> Versions {
        self.request(&Question::Versions).unwrap_or_default()
    }

    pub fn find(&self, uuid: &str) -> Result<&GpuIdentity, Error> {
        let gpus = self.gpus().as_ref().map_err(Error::clone)?;
        if let Some(gpu) = gpus.iter().flatten().find(|gpu| gpu.uuid == uuid) {
            return Ok(gpu);
        }
        // It may be one of those that did not give their UUID.
        match gpus.iter().find_map(|gpu| gpu.as_ref().err()) {
            Some(error) => Err(Error::other(error)),
            None => Err(Error::Gone),
        }
    }

    pub fn details(&self, index: u32) -> Result<Details, Error> {
        let answer: Surveyed = self.ask(index, Call::Details)?;
        Ok(Details {
            errors: answer.failures,
            ..answer.details
        })
    }

    pub fn ask<T: DeserializeOwned>(&self, index: u32, call: Call) -> Result<T, Error> {
        self.request(&Question::Gpu(index, call))
    }

    fn request<T: DeserializeOwned>(&self, question: &Question) -> Result<T, Error> {
        let asked = match question {
            Question::Gpu(index, _) => Hung::Gpu(*index),
            Question::Count | Question::Versions => Hung::Driver,
        };
        let mut hangs = self.hangs.borrow_mut();
        if let Some(error) = hangs.get(&asked).or(hangs.get(&Hung::Driver)) {
            return Err(error.clone());
        }
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => self.start()?,
        };
        match worker.ask(question) {
            Reply::Answer(answer) => {
                self.worker.replace(Some(worker));
                serde_json::from_value(answer?).map_err(Error::other)
            }
            Reply::WorkerLost(error) => {
                let is_one_too_many = hangs.len() + 1 >= MOST_HANGS;
                let blamed = if is_one_too_many { Hung::Driver } else { asked };
                hangs.insert(blamed, error.clone());
                Err(error)
            }
        }
    }

    fn start(&self) -> Result<Worker, Error> {
        let library = match &self.library {
            NvmlFile::System => Path::new(LIBRARY_NAME),
            NvmlFile::Named(file) | NvmlFile::DriverContainers(file) => file,
            NvmlFile::Unusable(error) => return Err(error.clone()),
        };
        Worker::start(library, self.deadlines.clone()).map_err(|error| {
            let cause = super::cause(&error);
            Error::other(format!("cannot start the NVML worker: {cause}"))
        })
    }
}
