//! Recorded consoles.
