//! `lariat host service`.
