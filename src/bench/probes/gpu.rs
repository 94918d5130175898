//! Copies and a matrix product on the first visible GPU.
//!
//! CUDA runs in a child process: it can hang, and cudarc panics at a missing symbol.

#![allow(unsafe_code)]

use std::error::Error;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::{Duration, Instant};

use cudarc::cublas::{result as blas, sys as blas_sys};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUdeviceptr};
use cudarc::driver::{CudaContext, DriverError, result as cuda};
use serde::{Deserialize, Serialize};

use crate::bench::{Better, Measurement, Measurements};
use crate::host::nvml::Deadlines;
use crate::host::{OWN_PROGRAM, cause, child};
use crate::machine::Machine;
use crate::units::Bytes;

/// The line that the child prints before it measures, which has a deadline of its own.
const STARTED: &str = "CUDA has started";
const EACH: Duration = Duration::from_millis(250);
const LARGEST_COPY: usize = 256 << 20;
const SIDE: usize = 8192;

type Fallible<T> = Result<T, Box<dyn Error>>;

#[derive(Default, Serialize, Deserialize)]
struct Answer {
    address: String,
    found: Measurements,
}

pub fn measure(machine: &Machine, found: &mut Measurements, go_on: &dyn Fn() -> bool) {
    let Answer {
        address,
        found: own,
    } = match ask_child(&machine.host.nvml.deadlines, go_on) {
        Ok(answer) => answer,
        Err(why) => return found.record("gpu", Err(why)),
    };
    let peak = (!own.metrics.is_empty())
        .then(|| link_peak(machine, &address))
        .flatten();
    for metric in own.metrics {
        found.metrics.push(match (&peak, &metric.detail) {
            (Some(peak), Some(size)) if metric.name.contains("host") => {
                metric.clone().on(format!("{size}; {peak}"))
            }
            _ => metric,
        });
    }
    found.skipped.extend(own.skipped);
}

fn ask_child(deadlines: &Deadlines, go_on: &dyn Fn() -> bool) -> Result<Answer, String> {
    let launched = Instant::now();
    let mut started: Option<Instant> = None;
    let mut has_told = false;
    let mut overdue = None;
    let run = child::run(
        Command::new(OWN_PROGRAM).arg("cuda-worker"),
        &mut |output| {
            started = started.or_else(|| output.so_far().contains(STARTED).then(Instant::now));
            if let Some(started) = started {
                let deadline = 2 * deadlines.call;
                overdue =
                    (started.elapsed() > deadline).then(|| Deadlines::ran_out("CUDA", deadline));
            } else if launched.elapsed() > deadlines.start {
                overdue = Some(Deadlines::ran_out("cuInit", deadlines.start));
            } else if launched.elapsed() > Deadlines::NOTICEABLE && !has_told {
                has_told = true;
                (deadlines.on_slow_start)();
            }
            overdue.is_none() && go_on()
        },
    );
    let run = run.map_err(|error| overdue.unwrap_or_else(|| cause(&error)))?;
    run.output
        .lines()
        .find_map(|line| serde_json::from_str(line).ok())
        .ok_or_else(|| "CUDA crashed".to_owned())
}

fn link_peak(machine: &Machine, address: &str) -> Option<String> {
    let gpu = machine
        .gpu_inventory()
        .0
        .into_iter()
        .find(|gpu| gpu.address == address)?;
    if gpu.is_model(&["GB10"]) {
        return Some("CPU and GPU share one memory".to_owned());
    }
    if gpu.is_superchip() {
        return Some("NVLink-C2C peaks at 900 GB/s in all".to_owned());
    }
    let link = gpu.details?.pcie?;
    // A lane carries 1 GB/s in Gen3, and twice as much in each generation after.
    let peak = f64::from(link.max_width) * (f64::from(link.max_generation) - 3.0).exp2();
    Some(format!(
        "PCIe Gen{} x{} peaks at {peak} GB/s a direction",
        link.max_generation, link.max_width
    ))
}

/// The child. Its exit frees all that it allocates.
pub fn serve() -> io::Result<()> {
    let mut answer = Answer::default();
    if let Err(why) = attempt(|| probe(&mut answer)) {
        answer.found.record("gpu", Err(why));
    }
    writeln!(io::stdout(), "\n{}", serde_json::json!(answer))
}

/// Puts a failure into words, be it CUDA's or cudarc's panic.
fn attempt<T>(work: impl FnOnce() -> Fallible<T>) -> Result<T, String> {
    let result = catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| "the installed CUDA library lacks a function; is it too old?")?;
    result.map_err(|error| match (error.downcast_ref(), error.downcast_ref()) {
        (Some(DriverError(code)), _) => format!("the driver answers {code:?}"),
        (_, Some(blas::CublasError(code))) => format!("cuBLAS answers {code:?}"),
        _ => error.to_string(),
    })
}

fn probe(answer: &mut Answer) -> Fallible<()> {
    // SAFETY: this only tries to load the driver's library.
    if !unsafe { sys::is_culib_present() } {
        return Err("no CUDA driver is installed".into());
    }
    let context = CudaContext::new(0)?;
    writeln!(io::stdout(), "{STARTED}")?;
    let [domain, bus, device] = [
        Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
        Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
        Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
    ]
    .map(|attribute| context.attribute(attribute).unwrap_or(0));
    answer.address = format!("{domain:04x}:{bus:02x}:{device:02x}.0");
    copies(&context, &mut answer.found)?;
    answer
        .found
        .record("gpu.matmul_fp16", attempt(|| matmul(&context)));
    Ok(())
}

/// Times a second, after a first call that pays for any setting up.
fn rate(context: &CudaContext, mut work: impl FnMut() -> Fallible<()>) -> Fallible<f64> {
    let mut finished = || work().and_then(|()| Ok(context.synchronize()?));
    finished()?;
    let (start, mut count) = (Instant::now(), 0u32);
    while count < 2 || start.elapsed() < EACH {
        finished()?;
        count += 1;
    }
    Ok(f64::from(count) / start.elapsed().as_secs_f64())
}

fn allocate(bytes: usize) -> Fallible<CUdeviceptr> {
    // SAFETY: a context is current, and the memory is never freed.
    Ok(unsafe { cuda::malloc_sync(bytes) }?)
}

fn copies(context: &CudaContext, found: &mut Measurements) -> Fallible<()> {
    // On a Spark, all four buffers come from the same memory.
    let size = Some(LARGEST_COPY.min(cuda::mem_get_info()?.0 / 8) >> 20 << 20)
        .filter(|size| *size > 0)
        .ok_or("the GPU's memory is full")?;
    let (here, there) = (allocate(size)?, allocate(size)?);
    // SAFETY: the driver returns `size` bytes that nothing else refers to, and they are set before they are read.
    let pinned = unsafe {
        let start = cuda::malloc_host(size, 0)?.cast::<u8>();
        start.write_bytes(1, size);
        std::slice::from_raw_parts_mut(start, size)
    };
    let detail = format!(
        "{}, copies of {}",
        context.name()?,
        Bytes(size as u64).rounded()
    );
    let mut record = |name: String, rate: f64| {
        found.metrics.push(
            Measurement::new(name, rate * size as f64 / 1e9, "GB/s", Better::Higher).on(&detail),
        )
    };
    for (kind, host) in [("pinned", pinned), ("pageable", &mut vec![1u8; size][..])] {
        let up = rate(context, || {
            // SAFETY: both ends hold `size` bytes, and the copy ends before the call returns.
            Ok(unsafe { cuda::memcpy_htod_sync(here, host) }?)
        })?;
        let down = rate(context, || {
            // SAFETY: the same, the other way.
            Ok(unsafe { cuda::memcpy_dtoh_sync(host, here) }?)
        })?;
        record(format!("gpu.host_to_device.{kind}"), up);
        record(format!("gpu.device_to_host.{kind}"), down);
    }
    let copied = rate(context, || {
        // SAFETY: both hold `size` bytes.
        Ok(unsafe { cuda::memcpy_dtod_sync(there, here, size) }?)
    })?;
    // Each byte is read and written, which is how memory bandwidth is quoted.
    record("gpu.device_to_device".to_owned(), 2.0 * copied);
    Ok(())
}

fn matmul(context: &CudaContext) -> Fallible<Measurement> {
    use blas_sys::cublasOperation_t::CUBLAS_OP_N as PLAIN;
    use blas_sys::cudaDataType::CUDA_R_16F as FP16;
    const BYTES: usize = SIDE * SIDE * size_of::<u16>();
    const REPEATS: usize = 32;
    // SAFETY: this only tries to load cuBLAS.
    if !unsafe { blas_sys::is_culib_present() } {
        return Err("cuBLAS is not installed".into());
    }
    if cuda::mem_get_info()?.0 < 4 * BYTES {
        return Err("too little GPU memory is free".into());
    }
    // Random signs and mantissas between 0.25 and 1: zeroes draw less power, and so run faster than real data.
    let mut random = fastrand::Rng::with_seed(1);
    let number = |_| 0x3400 + random.u16(..0x800) + (random.u16(..2) << 15);
    let numbers = (0..SIDE * SIDE / REPEATS)
        .map(number)
        .collect::<Vec<u16>>()
        .repeat(REPEATS);
    let (a, b, c) = (allocate(BYTES)?, allocate(BYTES)?, allocate(BYTES)?);
    for matrix in [a, b] {
        // SAFETY: it holds as many bytes as `numbers`.
        unsafe { cuda::memcpy_htod_sync(matrix, &numbers) }?;
    }
    let (handle, n, one, zero) = (blas::create_handle()?, SIDE as i32, 1f32, 0f32);
    let (compute, algorithm) = (
        blas_sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
        blas_sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
    );
    // SAFETY: the three matrices are n by n in FP16, and with 32-bit computing the two scalars are f32.
    let multiply = || unsafe {
        blas::gemm_ex(
            handle,
            PLAIN,
            PLAIN,
            n,
            n,
            n,
            (&raw const one).cast(),
            a as _,
            FP16,
            n,
            b as _,
            FP16,
            n,
            (&raw const zero).cast(),
            c as _,
            FP16,
            n,
            compute,
            algorithm,
        )
    };
    let products = rate(context, || Ok(multiply()?))?;
    Ok(Measurement::new(
        "gpu.matmul_fp16",
        products * 2.0 * (SIDE as f64).powi(3) / 1e12,
        "TFLOPS",
        Better::Higher,
    )
    .on("8192 × 8192, summed in FP32"))
}
