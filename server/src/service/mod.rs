//! Rescue, wipe, a board swap and retirement.
