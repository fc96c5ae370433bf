pub(crate) fn seeded() {}
