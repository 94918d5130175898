//! Hands answers to the caller through its out parameters.

use std::ffi::{c_char, c_uint};
use std::mem::MaybeUninit;

use nvml_wrapper_sys::bindings::nvmlReturn_t;

use crate::session::{Answer, Error, code};

/// A C out parameter, which may be null.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub fn value<T>(out: Out<T>, answer: Answer<T>) -> nvmlReturn_t {
    code(answer.and_then(|value| fill(out, value)))
}

pub fn pair<T>(first: Out<T>, second: Out<T>, answer: Answer<(T, T)>) -> nvmlReturn_t {
    code(answer.and_then(|(a, b)| fill(first, a).and(fill(second, b))))
}

/// # Safety
///
/// `buffer` is null or has room for `size` bytes.
pub unsafe fn text(buffer: *mut c_char, size: c_uint, answer: Answer<String>) -> nvmlReturn_t {
    code(answer.and_then(|text| {
        let text = text + "\0";
        if buffer.is_null() {
            return Err(Error::InvalidArgument);
        }
        if text.len() > size as usize {
            return Err(Error::InsufficientSize);
        }
        // SAFETY: the buffer is not null, and the text fits.
        unsafe { buffer.copy_from(text.as_ptr().cast(), text.len()) };
        Ok(())
    }))
}

/// A versioned struct begins with its own size and number.
pub fn version<T>(given: c_uint, number: c_uint) -> Answer {
    let expected = size_of::<T>() as c_uint | (number << 24);
    (given == expected)
        .then_some(())
        .ok_or(Error::ArgumentVersionMismatch)
}

/// Defines calls that take a GPU and one out parameter.
macro_rules! getters {
    ($($function:ident -> $answer:ty = $read:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function(device: nvmlDevice_t, out: Out<$answer>) -> nvmlReturn_t {
            reply::value(out, get(stringify!($function), device, $read))
        }
    )*};
}
pub(crate) use getters;

pub fn array<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).map_or(0, |&byte| byte as c_char))
}

fn fill<T>(out: Out<T>, value: T) -> Answer {
    out.ok_or(Error::InvalidArgument)?.write(value);
    Ok(())
}
