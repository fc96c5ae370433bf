//! The crate against BMCs on loopback. Needs `ipmi_sim` (package openipmi) and `ipmitool`.

#![allow(clippy::unwrap_used)]

mod firmware;
mod health;
mod lossy_network;
mod setup;
mod simulator;
mod sol;
mod support;
