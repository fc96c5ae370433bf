//! The style sheet, the script and the icon, compiled into the binary.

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
    include_str!("../assets/console.css"),
    include_str!("../assets/health.css"),
    include_str!("../assets/service.css"),
);

/// Name, media type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    ("lariat.css", "text/css; charset=utf-8", STYLE),
    ("lariat.js", "text/javascript; charset=utf-8", include_str!("../assets/lariat.js")),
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
    let asset = ASSETS.into_iter().find(|(name, ..)| *name == wanted);
    let (_, media_type, content) = asset.ok_or_else(Trouble::not_found)?;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
    ];
    Ok((headers, content).into_response())
}
