//! Hardware health.
