//! What the program that we were loaded into exports.
#![allow(unsafe_code)]

use std::ffi::CString;

pub(super) fn find(name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize;
    if address == 0 {
        // SAFETY: this only clears the thread's error, which the program might take for its own.
        unsafe { libc::dlerror() };
    }
    (address != 0).then_some(address)
}

/// # Safety
/// `F` must be the type of a pointer to that function.
pub(super) unsafe fn function<F: Copy>(name: &str) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: the sizes agree, and the caller vouches for the type.
    find(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

/// Returns the path that this library was loaded from.
pub(super) fn own_path() -> &'static [u8] {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: the address is in this library, which stays loaded, and so does the name that it gives.
    unsafe {
        match libc::dladdr(own_path as *const _, info.as_mut_ptr()) {
            0 => &[],
            _ => std::ffi::CStr::from_ptr(info.assume_init().dli_fname).to_bytes(),
        }
    }
}

/// Declares a struct of C functions that are found by name, all or none, by its `get`.
macro_rules! functions {
    (struct $api:ident; $($field:ident: fn($($argument:ty),*) $(-> $result:ty)? = $symbol:literal;)*) => {
        struct $api {
            $($field: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $api {
            fn get() -> Option<&'static Self> {
                static FOUND: std::sync::OnceLock<Option<$api>> = std::sync::OnceLock::new();
                // SAFETY: the declaration gives each the signature that it has in the headers.
                let find = || unsafe { Some($api { $($field: $crate::agent::symbols::function($symbol)?,)* }) };
                FOUND.get_or_init(find).as_ref()
            }
        }
    };
}
pub(super) use functions;
