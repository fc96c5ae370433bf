//! glibc's allocator keeps what one large edit has used, for good and once for each thread that it
//! ran on, unless it is told otherwise.

#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "they take no pointer, and may be called at any time")]
unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    safe fn mallopt(parameter: std::ffi::c_int, value: std::ffi::c_int) -> std::ffi::c_int;
}

/// Has all threads share one heap, unless `MALLOC_ARENA_MAX` is set. It is for before any has started.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        const M_ARENA_MAX: std::ffi::c_int = -8;
        mallopt(M_ARENA_MAX, 1);
    }
}

/// Returns the heap's free pages to the system.
pub(crate) fn give_back() {
    #[cfg(target_env = "gnu")]
    malloc_trim(0);
}
