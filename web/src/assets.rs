//! The style sheet, the scripts and the icon, compiled into the binary.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

use axum::{
    http::header,
    response::{IntoResponse, Response},
};

use crate::page::{Named, Result, Trouble};

const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/components.css"),
    include_str!("../assets/pages.css"),
    include_str!("../assets/catalog.css"),
    include_str!("../assets/console.css"),
    include_str!("../assets/fleet.css"),
    include_str!("../assets/health.css"),
    include_str!("../assets/import.css"),
    include_str!("../assets/reports.css"),
    include_str!("../assets/rollouts.css"),
    include_str!("../assets/service.css"),
    include_str!("../assets/settings.css"),
);

/// Empty if `build.rs` did not find it, as are its style sheet and its licence.
const XTERM: &str = include_str!(concat!(env!("OUT_DIR"), "/xterm.mjs"));
pub(crate) const HAS_XTERM: bool = !XTERM.is_empty();

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Name, media type and content.
const ASSETS: [(&str, &str, &str); 7] = [
    ("lariat.css", CSS, STYLE),
    ("lariat.js", SCRIPT, include_str!("../assets/lariat.js")),
    ("console.js", SCRIPT, include_str!("../assets/console.js")),
    ("xterm.js", SCRIPT, XTERM),
    ("xterm.css", CSS, include_str!(concat!(env!("OUT_DIR"), "/xterm.css"))),
    (
        "xterm-licence.txt",
        "text/plain; charset=utf-8",
        include_str!(concat!(env!("OUT_DIR"), "/LICENSE")),
    ),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// A URL that changes with the content, so that browsers may keep what they fetch for good.
pub(crate) fn url(name: &str) -> String {
    static VERSION: LazyLock<u64> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        ASSETS.hash(&mut hasher);
        hasher.finish()
    });
    format!("/assets/{name}?v={:x}", *VERSION)
}

pub(crate) async fn serve(Named(wanted): Named<String>) -> Result<Response> {
    let asset =
        ASSETS.into_iter().find(|(name, _, content)| *name == wanted && !content.is_empty());
    let (_, media_type, content) = asset.ok_or_else(Trouble::not_found)?;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
    ];
    Ok((headers, content).into_response())
}
