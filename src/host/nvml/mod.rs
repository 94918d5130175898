//! NVML, kept in a child process so that a hung driver can be abandoned.

mod child;
mod deadlines;
mod details;
mod library;
mod protocol;
mod raw;
mod survey;
mod worker;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::DeserializeOwned;

use crate::error::Failure;
use child::{Lost, Worker};
use protocol::Request;

pub use deadlines::Deadlines;
pub use details::{
    Details, Ecc, Fabric, FabricState, FarEnd, Load, Pcie, RemappedRows, RetiredPages, Versions,
};
pub use protocol::{Call, Error, GpuIdentity, PowerRange};
pub use worker::serve;

/// One hang may be one sick GPU. A second is the driver, and each further try would cost a deadline.
const MOST_HANGS: usize = 2;

#[derive(Default)]
pub struct Options {
    pub library: Option<PathBuf>,
    pub deadlines: Deadlines,
}

/// A GPU that does not answer keeps its place, so that it cannot hide the others.
pub type Listing = Result<Vec<Result<GpuIdentity, Error>>, Error>;

pub struct Client {
    /// None under `--root`, unless one was named.
    library: Option<PathBuf>,
    named: bool,
    pub deadlines: Deadlines,
    worker: RefCell<Option<Worker>>,
    /// By GPU index; under `None`, the driver as a whole.
    hangs: RefCell<BTreeMap<Option<u32>, Error>>,
    gpus: OnceCell<Listing>,
}

impl Client {
    pub(super) fn new(options: Options, live: bool) -> Result<Self, Failure> {
        if let Some(path) = &options.library {
            library::open(path)?;
        }
        // With a slash, the worker takes it for a file and not for a name to search for.
        let named = options.library.map(|path| PathBuf::from(".").join(path));
        Ok(Self {
            named: named.is_some(),
            library: named.or_else(|| live.then(|| "libnvidia-ml.so.1".into())),
            deadlines: options.deadlines,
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
            let count: u32 = self
                .request(&Request::Count)
                .map_err(|error| Error::Failed(error.to_string()))?;
            Ok((0..count)
                .map(|index| self.ask(index, Call::Identity))
                .collect())
        })
    }

    /// Ends the worker, which the next question starts again.
    pub fn stop(&self) {
        self.worker.take();
    }

    pub fn versions(&self) -> Versions {
        self.request(&Request::Versions).unwrap_or_default()
    }

    pub fn find(&self, uuid: &str) -> Result<&GpuIdentity, Error> {
        let gpus = self.gpus().as_ref().map_err(Error::clone)?;
        let silent = || {
            gpus.iter()
                .find_map(|gpu| gpu.as_ref().err())
                .map(|error| Error::Failed(error.to_string()))
        };
        gpus.iter()
            .flatten()
            .find(|gpu| gpu.uuid == uuid)
            .ok_or_else(|| silent().unwrap_or(Error::Gone))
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
        let hidden =
            || Error::Failed("under --root, GPUs are seen only through --nvml-library".to_owned());
        Worker::start(
            self.library.as_ref().ok_or_else(hidden)?,
            self.deadlines.clone(),
        )
        .map_err(|error| {
            Error::Failed(format!(
                "cannot start the NVML worker: {}",
                super::cause(&error)
            ))
        })
    }
}
