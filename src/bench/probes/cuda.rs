//! The GPU probe's child process: copies and a matrix product on the first visible GPU.

#![allow(unsafe_code)]

use std::error::Error;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use cudarc::cublas::{result as blas, sys as blas_sys};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUdeviceptr};
use cudarc::driver::{CudaContext, DriverError, result as cuda};
use serde::{Deserialize, Serialize};

use crate::bench::{Better, Measurement, Measurements};
use crate::units::Bytes;

/// The line that the child prints before it measures, which has a deadline of its own.
pub const STARTED: &str = "CUDA has started";
/// How long one measurement runs.
const EACH: Duration = Duration::from_millis(250);
const MIB: usize = 1 << 20;
const LARGEST_COPY: usize = 256 * MIB;
/// Of the square matrices.
const SIDE: usize = 8192;

type Fallible<T> = Result<T, Box<dyn Error>>;

/// The child's last line, as JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// On the PCI bus.
    pub address: String,
    /// The copies that cross the link between CPU and GPU.
    pub host_copies: Vec<Measurement>,
    pub rest: Measurements,
}

/// The child's main function. Its exit frees all that it allocates.
pub fn serve() -> io::Result<()> {
    let mut answer = Answer::default();
    if let Err(why) = attempt(|| probe(&mut answer)) {
        answer.rest.record("gpu", Err(why));
    }
    writeln!(io::stdout(), "\n{}", serde_json::json!(answer))
}

/// Puts a failure into words, be it CUDA's or cudarc's panic.
fn attempt<T>(work: impl FnOnce() -> Fallible<T>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| explain(&*error)),
        Err(_) => Err("the installed CUDA library lacks a function; is it too old?".to_owned()),
    }
}

fn explain(error: &(dyn Error + 'static)) -> String {
    // These codes are NVIDIA's C enums, so `Debug` gives the names in NVIDIA's documentation.
    if let Some(DriverError(code)) = error.downcast_ref() {
        format!("the driver answers {code:?}")
    } else if let Some(blas::CublasError(code)) = error.downcast_ref() {
        format!("cuBLAS answers {code:?}")
    } else {
        error.to_string()
    }
}

fn probe(answer: &mut Answer) -> Fallible<()> {
    // SAFETY: this only tries to load the driver's library.
    if !unsafe { sys::is_culib_present() } {
        return Err("no CUDA driver is installed".into());
    }
    let context = CudaContext::new(0)?;
    writeln!(io::stdout(), "{STARTED}")?;
    answer.address = pci_address(&context);
    copies(&context, answer)?;
    let product = attempt(|| matmul(&context));
    answer.rest.record("gpu.matmul_fp16", product);
    Ok(())
}

fn pci_address(context: &CudaContext) -> String {
    let [domain, bus, device] = [
        Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
        Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
        Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
    ]
    .map(|attribute| context.attribute(attribute).unwrap_or(0));
    format!("{domain:04x}:{bus:02x}:{device:02x}.0")
}

/// How many times a second `work` runs, after a first call that pays for any setting up.
fn rate(context: &CudaContext, mut work: impl FnMut() -> Fallible<()>) -> Fallible<f64> {
    work()?;
    context.synchronize()?;
    let start = Instant::now();
    let mut count = 0u32;
    while count < 2 || start.elapsed() < EACH {
        work()?;
        context.synchronize()?;
        count += 1;
    }
    Ok(f64::from(count) / start.elapsed().as_secs_f64())
}

fn allocate(bytes: usize) -> Fallible<CUdeviceptr> {
    // SAFETY: a context is current, and the memory is never freed.
    Ok(unsafe { cuda::malloc_sync(bytes) }?)
}

fn free_memory() -> Fallible<usize> {
    let (free, _total) = cuda::mem_get_info()?;
    Ok(free)
}

/// What all the copies have in common.
struct Copies {
    size: usize,
    detail: String,
}

impl Copies {
    fn measurement(&self, name: &str, copies_a_second: f64) -> Measurement {
        let speed = copies_a_second * self.size as f64 / 1e9;
        Measurement::new(name, speed, "GB/s", Better::Higher).with_detail(&self.detail)
    }
}

fn copies(context: &CudaContext, answer: &mut Answer) -> Fallible<()> {
    // On a Spark, all four buffers come from the same memory.
    let size = LARGEST_COPY.min(free_memory()? / 8) / MIB * MIB;
    if size == 0 {
        return Err("the GPU's memory is full".into());
    }
    let device = allocate(size)?;
    let second_device = allocate(size)?;
    // SAFETY: the driver returns `size` bytes that nothing else refers to, and they are set before
    // they are read.
    let pinned = unsafe {
        let start = cuda::malloc_host(size, 0)?.cast::<u8>();
        start.write_bytes(1, size);
        std::slice::from_raw_parts_mut(start, size)
    };
    let rounded = Bytes(size as u64).rounded();
    let copies = Copies {
        size,
        detail: format!("{}, copies of {rounded}", context.name()?),
    };
    let mut pageable = vec![1u8; size];
    for (kind, host) in [("pinned", pinned), ("pageable", &mut pageable[..])] {
        let up = rate(context, || {
            // SAFETY: both ends hold `size` bytes, and the copy ends before the call returns.
            Ok(unsafe { cuda::memcpy_htod_sync(device, host) }?)
        })?;
        let down = rate(context, || {
            // SAFETY: the same, the other way.
            Ok(unsafe { cuda::memcpy_dtoh_sync(host, device) }?)
        })?;
        answer.host_copies.extend([
            copies.measurement(&format!("gpu.host_to_device.{kind}"), up),
            copies.measurement(&format!("gpu.device_to_host.{kind}"), down),
        ]);
    }
    let within = rate(context, || {
        // SAFETY: both hold `size` bytes.
        Ok(unsafe { cuda::memcpy_dtod_sync(second_device, device, size) }?)
    })?;
    // Each byte is read and written, which is how memory bandwidth is quoted.
    let measurement = copies.measurement("gpu.device_to_device", 2.0 * within);
    answer.rest.metrics.push(measurement);
    Ok(())
}

/// FP16 numbers with random signs, between 0.25 and 1 in size. Zeroes draw less power, and so run
/// faster than real data.
fn random_matrix() -> Vec<u16> {
    const REPEATS: usize = 32;
    const QUARTER: u16 = 0x3400;
    const ONE: u16 = 0x3c00;
    let mut random = fastrand::Rng::with_seed(1);
    let mut numbers = vec![];
    for _ in 0..SIDE * SIDE / REPEATS {
        let magnitude = QUARTER + random.u16(..ONE - QUARTER);
        let sign = random.u16(..2) << 15;
        numbers.push(sign | magnitude);
    }
    numbers.repeat(REPEATS)
}

fn matmul(context: &CudaContext) -> Fallible<Measurement> {
    use blas_sys::cublasComputeType_t::CUBLAS_COMPUTE_32F;
    use blas_sys::cublasOperation_t::CUBLAS_OP_N as PLAIN;
    use blas_sys::cudaDataType::CUDA_R_16F as FP16;
    const BYTES: usize = SIDE * SIDE * size_of::<u16>();
    // SAFETY: this only tries to load cuBLAS.
    if !unsafe { blas_sys::is_culib_present() } {
        return Err("cuBLAS is not installed".into());
    }
    if free_memory()? < 4 * BYTES {
        return Err("too little GPU memory is free".into());
    }
    let numbers = random_matrix();
    let a = allocate(BYTES)?;
    let b = allocate(BYTES)?;
    let c = allocate(BYTES)?;
    for matrix in [a, b] {
        // SAFETY: it holds as many bytes as `numbers`.
        unsafe { cuda::memcpy_htod_sync(matrix, &numbers) }?;
    }
    let handle = blas::create_handle()?;
    let n = SIDE as i32;
    // c = alpha·a·b + beta·c
    let alpha = 1f32;
    let beta = 0f32;
    let products = rate(context, || {
        // SAFETY: the matrices are n by n in FP16, and with 32-bit computing the scalars are f32.
        unsafe {
            blas::gemm_ex(
                handle,
                PLAIN,
                PLAIN,
                n,
                n,
                n,
                (&raw const alpha).cast(),
                a as _,
                FP16,
                n,
                b as _,
                FP16,
                n,
                (&raw const beta).cast(),
                c as _,
                FP16,
                n,
                CUBLAS_COMPUTE_32F,
                blas_sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )?;
        }
        Ok(())
    })?;
    let tflops = products * 2.0 * (SIDE as f64).powi(3) / 1e12;
    let measurement = Measurement::new("gpu.matmul_fp16", tflops, "TFLOPS", Better::Higher);
    Ok(measurement.with_detail("8192 × 8192, summed in FP32"))
}
