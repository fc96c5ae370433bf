//! Gets an installed system back on the network after its NICs were replaced.
