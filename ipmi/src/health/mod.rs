//! Sensors, the event log, the identify light and a reset.
