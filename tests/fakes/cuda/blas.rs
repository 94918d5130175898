//! The calls of cuBLAS.

use std::ffi::{c_int, c_void};
use std::ptr;

use cudarc::cublas::sys::cublasStatus_t::{
    self as Status, CUBLAS_STATUS_EXECUTION_FAILED, CUBLAS_STATUS_INVALID_VALUE,
    CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_NOT_SUPPORTED, CUBLAS_STATUS_SUCCESS,
};
use cudarc::cublas::sys::{cublasHandle_t, cudaDataType};
use cudarc::driver::sys::CUdeviceptr;

use crate::device::{IS_CURRENT, reach};

const HANDLE: cublasHandle_t = ptr::dangling_mut();

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(handle: &mut cublasHandle_t) -> Status {
    *handle = HANDLE;
    if IS_CURRENT.get() {
        CUBLAS_STATUS_SUCCESS
    } else {
        CUBLAS_STATUS_NOT_INITIALIZED
    }
}

/// Knows only FP16, with neither matrix transposed.
#[rustfmt::skip]
#[unsafe(no_mangle)]
extern "C" fn cublasGemmEx(
    handle: cublasHandle_t, transpose_a: c_int, transpose_b: c_int, m: c_int, n: c_int, k: c_int,
    _alpha: *const c_void,
    a: CUdeviceptr, a_type: cudaDataType, a_stride: c_int,
    b: CUdeviceptr, b_type: cudaDataType, b_stride: c_int,
    _beta: *const c_void,
    c: CUdeviceptr, c_type: cudaDataType, c_stride: c_int,
    _compute: c_int, _algorithm: c_int,
) -> Status {
    let outside = |(start, stride, columns): (_, c_int, c_int)| {
        reach(start, 2 * stride as usize * columns as usize).is_err()
    };
    let known = [a_type, b_type, c_type] == [cudaDataType::CUDA_R_16F; 3];
    if handle != HANDLE {
        CUBLAS_STATUS_NOT_INITIALIZED
    } else if !known || [transpose_a, transpose_b] != [0, 0] {
        CUBLAS_STATUS_NOT_SUPPORTED
    } else if a_stride < m || b_stride < k || c_stride < m {
        CUBLAS_STATUS_INVALID_VALUE
    } else if [(a, a_stride, k), (b, b_stride, n), (c, c_stride, n)].into_iter().any(outside) {
        CUBLAS_STATUS_EXECUTION_FAILED
    } else {
        CUBLAS_STATUS_SUCCESS
    }
}
