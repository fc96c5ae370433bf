//! `lariat host console`.
