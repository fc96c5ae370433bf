//! What a form's handler tells the page that it redirects to.
//!
//! It travels in a cookie: in the URL, anyone's link could put words in Lariat's mouth.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use lariat_model::text;

/// In characters. At four bytes each and in Base64, they fit a cookie's 4,096 bytes.
const LONGEST: usize = 700;

pub(crate) struct Notice {
    pub(crate) text: String,
    pub(crate) trouble: bool,
}

impl From<lariat_server::Result<String>> for Notice {
    fn from(outcome: lariat_server::Result<String>) -> Self {
        Self { trouble: outcome.is_err(), text: outcome.unwrap_or_else(|error| error.to_string()) }
    }
}

impl Notice {
    pub(crate) fn encode(&self) -> String {
        let text = BASE64_URL_SAFE_NO_PAD.encode(text::line(&self.text, LONGEST));
        format!("{}.{text}", self.trouble)
    }

    pub(crate) fn decode(cookie: &str) -> Option<Self> {
        let (trouble, text) = cookie.split_once('.')?;
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        Some(Self { text, trouble: trouble.parse().ok()? })
    }
}
