//! Power readings and turns.
