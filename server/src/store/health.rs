//! Hardware that has been seen.
