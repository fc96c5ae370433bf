//! servicing.
