//! Names, addresses, inventory and wire types, and the lifecycle.
