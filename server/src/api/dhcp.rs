//! Leases.

pub(super) fn routes() -> axum::Router<crate::App> {
    axum::Router::new()
}
