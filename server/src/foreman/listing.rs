//! `?search=`, `?page=` and `?per_page=`, and the envelope of a list.

use axum::{
    Json,
    extract::{FromRequestParts, Query},
    http::request::Parts,
};
use serde_json::{Value, json};

use super::{Refusal, Result};
use crate::Error;

pub(super) struct Listing {
    pairs: Vec<(String, String)>,
    /// From 1.
    page: usize,
    /// None for all.
    per_page: Option<usize>,
}

impl<S: Sync> FromRequestParts<S> for Listing {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs =
            Query::try_from_uri(&parts.uri).map_err(|why| Error::Invalid(why.body_text()))?.0;
        let given = Self { pairs, page: 1, per_page: None };
        let number = |key: &str, usual| match given.get(key) {
            "" => Ok(usual),
            text => (text.parse().ok().filter(|&number| number > 0))
                .ok_or_else(|| Error::Invalid(format!("`{key}` is a number, from 1 up"))),
        };
        let per_page =
            (given.get("per_page") != "all").then(|| number("per_page", 20)).transpose()?;
        Ok(Self { page: number("page", 1)?, per_page, ..given })
    }
}

impl Listing {
    /// Empty if it is not given.
    pub(super) fn get(&self, key: &str) -> &str {
        self.pairs.iter().rfind(|(name, _)| name == key).map_or("", |(_, value)| value)
    }

    pub(super) fn includes(&self, what: &str) -> bool {
        self.pairs.iter().any(|(name, value)| name.starts_with("include") && value.contains(what))
    }

    /// Past the last page it is empty, which is how Ansible knows to stop.
    pub(super) fn page<T>(&self, all: Vec<T>) -> impl Iterator<Item = T> {
        let size = self.per_page.unwrap_or(usize::MAX);
        all.into_iter().skip((self.page - 1).saturating_mul(size)).take(size)
    }

    pub(super) fn reply(&self, total: usize, subtotal: usize, results: Value) -> Json<Value> {
        let mut order = self.get("order").split_whitespace();
        Json(json!({
            "total": total,
            "subtotal": subtotal,
            "page": self.page,
            "per_page": self.per_page.unwrap_or(subtotal),
            "search": Some(self.get("search")).filter(|search| !search.is_empty()),
            "sort": {"by": order.next(), "order": order.next()},
            "results": results,
        }))
    }
}
