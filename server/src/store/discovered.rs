//! Machines that are not adopted.
