//! NVML, kept in a child process so that a hung driver can be abandoned.

mod child;
mod details;
mod protocol;
mod raw;
mod survey;
mod worker;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::error::{Failure, Kind};
use child::{Lost, Worker};
use protocol::Request;

pub use details::{Details, Ecc, Fabric, FabricState, FarEnd, Load, Pcie, RemappedRows, RetiredPages, Versions};
pub use protocol::{Call, Error, Identity, PowerRange};
pub use worker::serve;

/// One hang may be one sick GPU. A second is the driver, and each further try would cost a deadline.
const MOST_HANGS: usize = 2;

#[derive(Default)]
pub struct Options {
    pub library: Option<PathBuf>,
    pub deadline: Duration,
}

/// A GPU that does not answer keeps its place, so that it cannot hide the others.
pub type Listing = Result<Vec<Result<Identity, Error>>, Error>;

pub struct Client {
    /// None under `--root`, unless one was named.
    library: Option<PathBuf>,
    named: bool,
    deadline: Duration,
    worker: RefCell<Option<Worker>>,
    /// By GPU index; under `None`, the driver as a whole.
    hangs: RefCell<BTreeMap<Option<u32>, Error>>,
    gpus: OnceCell<Listing>,
}

impl Client {
    pub(super) fn new(options: Options, live: bool) -> Result<Self, Failure> {
        let named = options.library.as_deref().map(own_library).transpose()?;
        Ok(Self {
            named: named.is_some(),
            library: named.or_else(|| live.then(|| "libnvidia-ml.so.1".into())),
            deadline: options.deadline,
            worker: RefCell::default(),
            hangs: RefCell::default(),
            gpus: OnceCell::new(),
        })
    }

    /// Whether `--nvml-library` was given.
    pub fn is_named(&self) -> bool {
        self.named
    }

    /// The first use starts NVML.
    pub fn gpus(&self) -> &Listing {
        self.gpus.get_or_init(|| {
            // A library that cannot even count is broken, not merely short of a feature.
            let count: u32 = self.request(&Request::Count).map_err(|error| Error::Failed(error.to_string()))?;
            Ok((0..count).map(|index| self.ask(index, Call::Identity)).collect())
        })
    }

    /// Ends the worker, which the next question starts again.
    pub fn stop(&self) {
        self.worker.take();
    }

    pub fn versions(&self) -> Versions {
        self.request(&Request::Versions).unwrap_or_default()
    }

    pub fn find(&self, uuid: &str) -> Result<&Identity, Error> {
        let gpus = self.gpus().as_ref().map_err(Error::clone)?;
        let silent = || gpus.iter().find_map(|gpu| gpu.as_ref().err()).map(|error| Error::Failed(error.to_string()));
        gpus.iter().flatten().find(|gpu| gpu.uuid == uuid).ok_or_else(|| silent().unwrap_or(Error::Gone))
    }

    pub fn ask<T: DeserializeOwned>(&self, index: u32, call: Call) -> Result<T, Error> {
        self.request(&Request::Gpu(index, call))
    }

    fn request<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        let gpu = match request {
            Request::Gpu(index, _) => Some(*index),
            _ => None,
        };
        let mut hangs = self.hangs.borrow_mut();
        if let Some(hang) = hangs.get(&gpu).or(hangs.get(&None)) {
            return Err(hang.clone());
        }
        let mut slot = self.worker.borrow_mut();
        let mut worker = slot.take().map_or_else(|| self.start(), Ok)?;
        match worker.ask(request) {
            Ok(answer) => {
                *slot = Some(worker);
                serde_json::from_value(answer?).map_err(|error| Error::Failed(error.to_string()))
            }
            Err(Lost(error)) => {
                let blamed = gpu.filter(|_| hangs.len() + 1 < MOST_HANGS);
                hangs.insert(blamed, error.clone());
                Err(error)
            }
        }
    }

    fn start(&self) -> Result<Worker, Error> {
        let hidden = || Error::Failed("under --root, GPUs are seen only through --nvml-library".to_owned());
        Worker::start(self.library.as_ref().ok_or_else(hidden)?, self.deadline)
            .map_err(|error| Error::Failed(format!("cannot start the NVML worker: {}", super::cause(&error))))
    }
}

/// A library runs as whoever loads it, so it has to be theirs.
fn own_library(path: &Path) -> Result<PathBuf, Failure> {
    let refuse = |kind, why: &str| {
        let message = format!("cannot use {} as --nvml-library: {why}", path.display());
        Failure::new(kind, message, "name a library file that you own and that others cannot write")
    };
    let found = path.canonicalize().and_then(|real| Ok((real.metadata()?, real)));
    let (file, real) = found.map_err(|error| refuse(Kind::Usage, &super::cause(&error)))?;
    if !file.is_file() {
        Err(refuse(Kind::Usage, "it is not a regular file"))
    } else if file.uid() != nix::unistd::geteuid().as_raw() {
        Err(refuse(Kind::Permission, "it is not owned by you"))
    } else if file.mode() & 0o002 != 0 {
        Err(refuse(Kind::Permission, "others can write to it"))
    } else {
        Ok(real)
    }
}
