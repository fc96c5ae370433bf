//! `lariat host health`.
