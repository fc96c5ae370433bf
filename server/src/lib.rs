//! The control plane. Internal to the `lariat` binary: what is `pub` here is for the pages and
//! the command line.
//!
//! Imports point down this file. The doors call the operations, which call the drivers, and an
//! operation calls only those that are listed after it.

// The process.
pub mod backup;
mod data_dir;
pub mod doctor;
mod housekeeping;
mod serve;
mod sockets;
mod worker;

// Doors.
mod api;
mod boot;
mod dhcp;
mod dns;
mod foreman;
mod http;
mod metrics;
mod tftp;
mod unattended;

// Operations.
pub mod import;
pub mod sync;
pub mod webhooks;

pub mod discovery;
pub mod explain;
pub mod overview;
pub mod rollouts;
pub mod service;

pub mod upkeep;

pub mod reports;

pub mod bmc_setup;

pub mod provision;

pub mod console;
pub mod health;

pub mod power;

pub mod quorum;

pub mod inventory;

pub mod roles;

mod config;

mod bmc_account;

pub mod address_map;
pub mod leases;

mod directory;
pub mod facts;
pub mod images;

pub mod artifacts;
mod ipam;

pub mod servers;

mod clients;

pub mod access;
pub mod timeline;

// What operations share.
mod app;
mod counters;
mod error;
mod site;

// Drivers.
mod blobs;
mod bmc;
mod download;
mod executable;
mod heap;
mod loaders;
mod outbound;
mod pki;
mod store;
mod templates;
mod vault;

#[cfg(test)]
mod tests;

pub use app::App;
pub use error::{Error, Result};
pub use heap::share_one_heap;
pub use http::{Peer, make_room};
pub use pki::{CertificateFiles, install_crypto};
pub use serve::{Config, Server, StartError};
