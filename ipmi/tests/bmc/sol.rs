//! sol.
