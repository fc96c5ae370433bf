//! bmc_setup.
