//! The pages. Internal to the `lariat` binary: no stable interface.
//!
//! A handler calls the same operations as the API, and fills a template from `templates/`. Every
//! page works as plain HTML; `assets/lariat.js` keeps it up to date by fetching its live part again.

mod assets;
mod catalog;
mod cookie;
mod discovery;
mod fields;
mod format;
mod guard;
mod guide;
mod hosts;
mod import;
mod leases;
mod notice;
mod overview;
mod page;
mod pager;
mod reports;
mod rollouts;
mod settings;
mod sign_in;
mod subnets;
mod sync;
mod visitor;

#[cfg(test)]
mod tests;

use axum::{Router, extract::DefaultBodyLimit, middleware, routing::get};
use lariat_server::App;

/// Every page, and the 404 page as the fallback. Each request must carry a
/// [`lariat_server::Peer`] as an extension.
pub fn pages(app: App) -> Router {
    Router::new()
        .merge(overview::routes())
        .route("/welcome", get(guide::page))
        .merge(hosts::routes())
        .merge(discovery::routes())
        .merge(import::routes())
        .merge(reports::routes())
        .merge(rollouts::routes())
        .merge(sync::routes())
        .merge(subnets::routes())
        .merge(catalog::routes())
        .merge(settings::routes())
        .merge(leases::routes())
        .merge(sign_in::routes())
        .route("/assets/{name}", get(assets::serve))
        .fallback(async || page::Trouble::not_found())
        .method_not_allowed_fallback(async || page::Trouble::wrong_method())
        .layer(DefaultBodyLimit::max(visitor::LARGEST_FORM))
        .layer(middleware::from_fn(guard::same_origin_only))
        .layer(middleware::map_response(guard::add_headers))
        .with_state(app)
}
