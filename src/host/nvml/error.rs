//! What can go wrong with NVML, as types to decide on and as words to print.

use std::fmt;

use nvml_wrapper::error::NvmlError;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Error {
    /// This GPU or this driver has no such feature.
    Unsupported(String),
    /// NVML works, but lists no GPU with that UUID.
    Gone,
    Failed(CallError),
}

/// These sort by their messages.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallError {
    message: String,
    pub cause: ErrorCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ErrorCause {
    /// The GPU has fallen off the bus.
    GpuLost,
    /// A cgroup keeps the GPU from this process, or the call needs root.
    NoPermission,
    /// The GPU is still listed, but neither its readings nor CUDA work.
    NeedsReset,
    NoDriver,
    /// There is no library to load, as before a driver container is ready.
    NoLibrary,
    /// The library is of another version than the module that is loaded.
    VersionMismatch,
    Other,
}

impl Error {
    pub fn cause(&self) -> ErrorCause {
        match self {
            Self::Failed(error) => error.cause,
            Self::Unsupported(_) | Self::Gone => ErrorCause::Other,
        }
    }

    pub(super) fn other(message: impl ToString) -> Self {
        Self::Failed(CallError {
            message: message.to_string(),
            cause: ErrorCause::Other,
        })
    }

    pub(super) fn no_library(message: String) -> Self {
        Self::Failed(CallError {
            message,
            cause: ErrorCause::NoLibrary,
        })
    }

    /// The same error, where neither a missing feature nor a missing GPU is an excuse.
    pub(super) fn into_failure(self) -> Self {
        match self {
            Self::Failed(_) => self,
            Self::Unsupported(_) | Self::Gone => Self::other(self),
        }
    }

    /// `function` is the library's function that returned `error`.
    pub(super) fn from_library(function: &str, error: &NvmlError) -> Self {
        const STRUCT_VERSION: u32 = 25;
        const DEPRECATED: u32 = 26;
        let cause = match error {
            NvmlError::NotSupported => {
                return Self::Unsupported("not supported by this GPU".to_owned());
            }
            NvmlError::FunctionNotFound
            | NvmlError::FailedToLoadSymbol(_)
            | NvmlError::UnexpectedVariant(STRUCT_VERSION | DEPRECATED) => {
                return Self::Unsupported(format!("this driver has no {function}"));
            }
            NvmlError::GpuLost => ErrorCause::GpuLost,
            NvmlError::NoPermission => ErrorCause::NoPermission,
            NvmlError::ResetRequired => ErrorCause::NeedsReset,
            NvmlError::DriverNotLoaded => ErrorCause::NoDriver,
            NvmlError::LibloadingError(_) => ErrorCause::NoLibrary,
            NvmlError::LibRmVersionMismatch => ErrorCause::VersionMismatch,
            _ => ErrorCause::Other,
        };
        let message = format!("{function}: {}", describe(error));
        Self::Failed(CallError { message, cause })
    }
}

/// The return codes that nvml-wrapper knows only by their numbers.
const NEWER_CODES: [(u32, &str); 8] = [
    (23, "insufficient resources"),
    (24, "frequency not supported"),
    (25, "argument version mismatch"),
    (26, "deprecated"),
    (27, "not ready"),
    (28, "GPU not found"),
    (29, "invalid state"),
    (30, "reset type not supported"),
];

pub(super) fn describe(error: &NvmlError) -> String {
    match error {
        NvmlError::LibloadingError(error) => {
            format!("the driver's library does not load ({error})")
        }
        NvmlError::DriverNotLoaded => "the NVIDIA driver is not loaded".to_owned(),
        NvmlError::LibRmVersionMismatch => {
            "driver and library version mismatch; reboot to load the new driver".to_owned()
        }
        NvmlError::GpuLost => "the GPU is lost: it has fallen off the bus".to_owned(),
        NvmlError::NoPermission => "no permission".to_owned(),
        NvmlError::ResetRequired => "the GPU requires a reset".to_owned(),
        NvmlError::UnexpectedVariant(code) => {
            match NEWER_CODES.iter().find(|(known, _)| known == code) {
                Some((_, name)) => (*name).to_owned(),
                None => format!("NVML error {code}"),
            }
        }
        other => other.to_string(),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported(why) => f.write_str(why),
            Self::Gone => f.write_str("the driver no longer lists this GPU"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
