//! What a board swap, a wipe and retirement change.
