//! How a static executable looks names up.

/// A static glibc still loads the plug-ins that `/etc/nsswitch.conf` names, such as `myhostname`
/// and `resolve`. They are built for the machine's own glibc, and crash this one. `files` and `dns`
/// are linked in.
pub(crate) fn load_no_plug_ins() {
    #[cfg(target_env = "gnu")]
    if cfg!(target_feature = "crt-static") {
        use std::ffi::{c_char, c_int};

        #[expect(unsafe_code, reason = "glibc has no other way to be told")]
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        for (database, services) in
            [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")]
        {
            // It fails only for a name that it does not know.
            #[expect(unsafe_code, reason = "both strings end in NUL, and last for ever")]
            let _ = unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}
