//! A BMC's LAN settings and users.
