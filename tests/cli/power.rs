//! `lariat host power`.
