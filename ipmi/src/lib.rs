//! IPMI commands and the RMCP+ session.
