//! What every call goes through: initialisation, handles, permission, faults and the log.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{env, ptr, thread};

use nvml_wrapper_sys::bindings::{nvmlDevice_t, nvmlReturn_t};

use crate::state::{Driver, Effect, Gpu, STATE_VARIABLE, log_path};

/// The `nvmlReturn_t` codes that the fake gives.
#[derive(Clone, Copy)]
pub enum Error {
    Uninitialized = 1,
    InvalidArgument = 2,
    NotSupported = 3,
    NoPermission = 4,
    NotFound = 6,
    InsufficientSize = 7,
    DriverNotLoaded = 9,
    FunctionNotFound = 13,
    GpuLost = 15,
    ResetRequired = 16,
    LibraryVersionMismatch = 18,
    ArgumentVersionMismatch = 25,
}

pub type Answer<T = ()> = Result<T, Error>;

pub fn require(valid: bool) -> Answer {
    valid.then_some(()).ok_or(Error::InvalidArgument)
}

pub fn code(answer: Answer) -> nvmlReturn_t {
    answer.map_or_else(|error| error as nvmlReturn_t, |()| 0)
}

struct Session {
    /// One for each `nvmlInit`: the log under a shared lock, which even a kill releases.
    clients: Vec<Option<File>>,
    /// The GPU index behind each valid handle.
    handles: BTreeMap<usize, usize>,
    last_handle: usize,
}

fn session() -> MutexGuard<'static, Session> {
    static SESSION: Mutex<Session> = Mutex::new(Session {
        clients: Vec::new(),
        handles: BTreeMap::new(),
        last_handle: 0,
    });
    SESSION.lock().expect("a panic aborts the process")
}

pub fn init() -> Answer {
    log("nvmlInit");
    strike("nvmlInit", None)?;
    // A client that was killed never shut down.
    let unused = release_gpus_if_unused()?;
    start_gpus(unused)?;
    let client = File::open(log_path(&state_path())).ok();
    let client = client.filter(|file| file.lock_shared().is_ok());
    session().clients.push(client);
    Ok(())
}

/// `nvmlInit` starts every GPU, one by one as driver 535 does. One that hangs there hides all.
fn start_gpus(unused: bool) -> Answer {
    for (index, gpu) in current()?.gpus.iter().enumerate() {
        // A GPU that only fails is left for the calls that ask about it.
        strike("nvmlInit", Some(index)).ok();
        if unused && !gpu.persistence {
            thread::sleep(Duration::from_millis(gpu.cold_start_ms));
        }
    }
    Ok(())
}

pub fn shutdown() -> Answer {
    enter("nvmlShutdown", None)?;
    session().clients.pop();
    release_gpus_if_unused().map(drop)
}

/// Answers a question about the driver as a whole.
pub fn system<T>(function: &str, read: impl FnOnce(&Driver) -> Answer<T>) -> Answer<T> {
    enter(function, None)?;
    read(&*current()?)
}

/// Whether the library is of this driver branch or a later one.
pub fn is_at_least(branch: u32) -> bool {
    let Ok(driver) = current() else {
        return false;
    };
    let first = driver.version.split('.').next().unwrap_or_default();
    first.parse().is_ok_and(|first: u32| first >= branch)
}

pub fn open(function: &str, index: usize) -> Answer<nvmlDevice_t> {
    enter(function, Some(index))?;
    if index >= current()?.gpus.len() {
        return Err(Error::InvalidArgument);
    }
    let mut session = session();
    session.last_handle += 1;
    let handle = session.last_handle;
    session.handles.insert(handle, index);
    Ok(ptr::without_provenance_mut(handle))
}

/// Invalidates every handle to the GPU behind `device`.
pub fn close(device: nvmlDevice_t) -> Answer {
    let closed = index(device)?;
    session().handles.retain(|_, index| *index != closed);
    Ok(())
}

pub fn get<T>(
    function: &str,
    device: nvmlDevice_t,
    read: impl FnOnce(&Gpu) -> Option<T>,
) -> Answer<T> {
    let index = index(device)?;
    enter(function, Some(index))?;
    read(current()?.gpus.get(index).ok_or(Error::GpuLost)?).ok_or(Error::NotSupported)
}

pub fn set<T>(
    function: &str,
    device: nvmlDevice_t,
    arguments: &[u32],
    change: impl FnOnce(&mut Gpu) -> Answer<T>,
) -> Answer<T> {
    let index = index(device)?;
    let mut words = vec![function.to_owned(), format!("gpu{index}")];
    words.extend(arguments.iter().map(u32::to_string));
    log(&words.join(" "));
    enter(function, Some(index))?;
    driver(|driver| match driver.gpus.get_mut(index) {
        None => Err(Error::GpuLost),
        Some(_) if driver.unprivileged => Err(Error::NoPermission),
        Some(gpu) => change(gpu),
    })?
}

fn index(device: nvmlDevice_t) -> Answer<usize> {
    initialized()?;
    let index = session().handles.get(&device.addr()).copied();
    index.ok_or(Error::InvalidArgument)
}

fn initialized() -> Answer {
    if session().clients.is_empty() {
        return Err(Error::Uninitialized);
    }
    Ok(())
}

fn enter(function: &str, gpu: Option<usize>) -> Answer {
    initialized()?;
    strike(function, gpu)
}

fn strike(function: &str, gpu: Option<usize>) -> Answer {
    let driver = current()?;
    let fault = driver
        .faults
        .iter()
        .filter(|fault| fault.function.as_ref().is_none_or(|name| name == function))
        .find(|fault| fault.gpu.is_none() || fault.gpu == gpu);
    match fault.map(|fault| fault.effect) {
        None => Ok(()),
        Some(Effect::GpuLost) => Err(Error::GpuLost),
        Some(Effect::ResetRequired) => Err(Error::ResetRequired),
        Some(Effect::DriverNotLoaded) => Err(Error::DriverNotLoaded),
        Some(Effect::VersionMismatch) => Err(Error::LibraryVersionMismatch),
        Some(Effect::FunctionNotFound) => Err(Error::FunctionNotFound),
        Some(Effect::Hang) => loop {
            thread::park();
        },
    }
}

fn release_gpus_if_unused() -> Answer<bool> {
    let unused = File::open(log_path(&state_path())).is_ok_and(|file| file.try_lock().is_ok());
    if unused {
        driver(Driver::release_gpus)?;
    }
    Ok(unused)
}

/// A survey makes thousands of calls, so the state is parsed again only when its text has changed.
fn current() -> Answer<Arc<Driver>> {
    static LAST: Mutex<Option<(String, Arc<Driver>)>> = Mutex::new(None);
    let text = read_state().map_err(|_| Error::DriverNotLoaded)?;
    let mut last = LAST.lock().expect("a panic aborts the process");
    let (text, state) = match last.take() {
        Some(known) if known.0 == text => known,
        _ => {
            let state = serde_json::from_str(&text).map_err(unusable_state)?;
            (text, Arc::new(state))
        }
    };
    *last = Some((text, Arc::clone(&state)));
    Ok(state)
}

/// Under the lock, since a job may be writing to it.
fn read_state() -> io::Result<String> {
    let file = File::open(state_path())?;
    file.lock_shared()?;
    io::read_to_string(&file)
}

fn driver<T>(change: impl FnOnce(&mut Driver) -> T) -> Answer<T> {
    Driver::update(&state_path(), change).map_err(unusable_state)
}

fn unusable_state(error: impl Display) -> Error {
    eprintln!("fake NVML: {}: {error}", state_path().display());
    Error::DriverNotLoaded
}

fn log(line: &str) {
    let path = log_path(&state_path());
    // An ordinary user may read root's GPUs without being able to write root's log.
    if let Ok(mut log) = File::options().create(true).append(true).open(path) {
        let _ = log.write_all(format!("{line}\n").as_bytes());
    }
}

fn state_path() -> PathBuf {
    env::var_os(STATE_VARIABLE).map_or_else(|| "/run/fake-nvml.json".into(), PathBuf::from)
}
