//! glibc's allocator keeps what one large edit has used, for good, unless it is told otherwise.

#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "it takes no pointer, and may be called at any time")]
unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
}

/// Returns the heap's free pages to the system.
pub(crate) fn give_back() {
    #[cfg(target_env = "gnu")]
    malloc_trim(0);
}
