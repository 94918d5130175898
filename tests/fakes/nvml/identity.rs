//! The calls that find the GPUs and say what they are.

use std::ffi::{CStr, c_char, c_int, c_uint};

use nvml_wrapper_sys::bindings::{nvmlDevice_t, nvmlMemory_v2_t, nvmlPciInfo_t, nvmlReturn_t};

use crate::reply::{self, Out};
use crate::session::{self, Error, code, get, system};

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> nvmlReturn_t {
    code(session::init())
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> nvmlReturn_t {
    code(session::shutdown())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlSystemGetDriverVersion(out: *mut c_char, size: c_uint) -> nvmlReturn_t {
    let version = system("nvmlSystemGetDriverVersion", |it| Ok(it.version.clone()));
    // SAFETY: NVML's contract is that `out` holds `size` bytes.
    unsafe { reply::text(out, size, version) }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetCudaDriverVersion_v2(out: Out<c_int>) -> nvmlReturn_t {
    let version = system("nvmlSystemGetCudaDriverVersion", |it| Ok(it.cuda_version));
    reply::value(out, version)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(out: Out<c_uint>) -> nvmlReturn_t {
    let count = system("nvmlDeviceGetCount", |it| Ok(it.gpus.len() as c_uint));
    reply::value(out, count)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: c_uint, out: Out<nvmlDevice_t>) -> nvmlReturn_t {
    let handle = session::open("nvmlDeviceGetHandleByIndex", index as usize);
    reply::value(out, handle)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByUUID(
    uuid: *const c_char,
    out: Out<nvmlDevice_t>,
) -> nvmlReturn_t {
    let function = "nvmlDeviceGetHandleByUUID";
    // SAFETY: NVML's contract is that `uuid` is a C string.
    let uuid = unsafe { CStr::from_ptr(uuid) }.to_string_lossy();
    let index = system(function, |driver| {
        let index = driver.gpus.iter().position(|gpu| gpu.uuid == uuid);
        index.ok_or(Error::NotFound)
    });
    reply::value(out, index.and_then(|index| session::open(function, index)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetUUID(
    device: nvmlDevice_t,
    out: *mut c_char,
    size: c_uint,
) -> nvmlReturn_t {
    let uuid = get("nvmlDeviceGetUUID", device, |gpu| Some(gpu.uuid.clone()));
    // SAFETY: NVML's contract is that `out` holds `size` bytes.
    unsafe { reply::text(out, size, uuid) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetName(
    device: nvmlDevice_t,
    out: *mut c_char,
    size: c_uint,
) -> nvmlReturn_t {
    let name = get("nvmlDeviceGetName", device, |gpu| Some(gpu.name.clone()));
    // SAFETY: NVML's contract is that `out` holds `size` bytes.
    unsafe { reply::text(out, size, name) }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPciInfo_v3(
    device: nvmlDevice_t,
    out: Out<nvmlPciInfo_t>,
) -> nvmlReturn_t {
    let info = get("nvmlDeviceGetPciInfo", device, |gpu| {
        pci_info(&gpu.address, gpu.device_id)
    });
    reply::value(out, info)
}

pub fn pci_info(address: &str, device_id: u16) -> Option<nvmlPciInfo_t> {
    let address = address.to_uppercase();
    let fields = address.split([':', '.']);
    let mut numbers = fields.map_while(|field| u32::from_str_radix(field, 16).ok());
    Some(nvmlPciInfo_t {
        busIdLegacy: reply::array(&address[address.len().saturating_sub(12)..]),
        // Unlike sysfs, NVML writes the domain with eight digits.
        busId: reply::array(&format!("{address:0>16}")),
        domain: numbers.next()?,
        bus: numbers.next()?,
        device: numbers.next()?,
        pciDeviceId: (u32::from(device_id) << 16) | 0x10de,
        pciSubSystemId: 0x10de,
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(
    device: nvmlDevice_t,
    out: Option<&mut nvmlMemory_v2_t>,
) -> nvmlReturn_t {
    let mib = get("nvmlDeviceGetMemoryInfo", device, |gpu| {
        Some((gpu.memory_mib?, gpu.load.used_mib))
    });
    code(mib.and_then(|(total, used)| {
        let out = out.ok_or(Error::InvalidArgument)?;
        reply::version::<nvmlMemory_v2_t>(out.version, 2)?;
        (out.total, out.free, out.used, out.reserved) =
            (total << 20, (total - used) << 20, used << 20, 0);
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetNumaNodeId(device: nvmlDevice_t, out: Out<c_uint>) -> nvmlReturn_t {
    if !session::is_at_least(550) {
        return code(Err(Error::FunctionNotFound));
    }
    let node = get("nvmlDeviceGetNumaNodeId", device, |gpu| gpu.numa_node);
    reply::value(out, node)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigMode(
    device: nvmlDevice_t,
    current: Out<c_uint>,
    pending: Out<c_uint>,
) -> nvmlReturn_t {
    let mig = get("nvmlDeviceGetMigMode", device, |gpu| gpu.mig);
    reply::pair(current, pending, mig.map(|on| (on.into(), on.into())))
}
