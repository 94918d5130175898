//! A fake `libcuda.so.1` and `libcublas.so` in one, which refuses what they refuse.
//!
//! It has one GPU, with `FAKE_CUDA_FREE_MIB` of free memory, or none if that is unset. It moves no data.

#![allow(unsafe_code, non_snake_case)]

mod blas;
mod device;
mod driver;
