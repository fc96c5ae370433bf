//! The lab, the demo and the scenarios.
