//! What protects every page, whatever its handler does.

use axum::{
    Extension,
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use lariat_server::Peer;

use crate::page::Trouble;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// No Strict-Transport-Security: it holds for every port, and boot files are served without TLS.
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // Under `no-referrer`, browsers would send `Origin: null` with our own forms.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// For the one page with xterm.js, which writes style sheets and `style` attributes and takes no
/// nonce. Scripts stay as strict, and a style can fetch nothing from elsewhere.
pub(crate) fn allow_inline_styles() -> [(HeaderName, String); 1] {
    let policy = POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'");
    [(header::CONTENT_SECURITY_POLICY, policy)]
}

pub(crate) async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Refuses a form that another origin sent. This also covers signing in, which has no CSRF token
/// yet, and other ports of this host, which `SameSite` counts as the same site.
pub(crate) async fn same_origin_only(
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    // A WebSocket begins as a GET, and no browser keeps it to its origin.
    let only_reads = request.method().is_safe() && !request.headers().contains_key(header::UPGRADE);
    if only_reads || is_same_origin(request.headers(), peer.tls) {
        return next.run(request).await;
    }
    let why = "That form came from another site, so nothing was done.";
    Trouble::new(StatusCode::FORBIDDEN, why).into_response()
}

fn is_same_origin(headers: &HeaderMap, tls: bool) -> bool {
    // The browser's own verdict comes first: it holds behind a proxy that rewrites `Host`.
    if let Some(site) = headers.get("sec-fetch-site") {
        return site == "same-origin" || site == "none";
    }
    // Every browser sends one of the two, and other clients hold nobody else's cookies.
    let Some(origin) = headers.get(header::ORIGIN).map(HeaderValue::as_bytes) else { return true };
    let plain = origin.strip_prefix(b"http://").filter(|_| !tls);
    let authority = origin.strip_prefix(b"https://").or(plain);
    authority.zip(headers.get(header::HOST)).is_some_and(|(theirs, ours)| theirs == ours.as_bytes())
}
