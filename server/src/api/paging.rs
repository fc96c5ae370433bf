//! `?limit=`, `?cursor=` and `?q=`. A cursor is the last item's key, so writes between two pages
//! make the reader miss or repeat nothing that was there throughout.

use std::str::FromStr;

use axum::{
    extract::{FromRequestParts, Query},
    http::request::Parts,
};
use lariat_model::api::Page;
use serde::Deserialize;

use crate::{Error, Result};

const LARGEST_PAGE: u16 = 1_000;

#[derive(Default, Deserialize)]
pub(super) struct Paging {
    #[serde(default = "largest_page")]
    pub(super) limit: u16,
    #[serde(default)]
    pub(super) cursor: String,
    #[serde(default)]
    pub(super) q: String,
}

fn largest_page() -> u16 {
    LARGEST_PAGE
}

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match Query::<Self>::try_from_uri(&parts.uri) {
            Ok(Query(paging)) if (1..=LARGEST_PAGE).contains(&paging.limit) => Ok(paging),
            _ => Err(Error::Invalid(format!(
                "`limit` is a number from 1 to {LARGEST_PAGE}, given once"
            ))),
        }
    }
}

impl Paging {
    /// The key of the last item of the page before, if there was one.
    pub(super) fn last<K: FromStr>(&self) -> Result<Option<K>> {
        let invalid = |_| Error::Invalid("`cursor` is the `next` of the page before".into());
        (!self.cursor.is_empty()).then(|| self.cursor.parse().map_err(invalid)).transpose()
    }

    /// For a list that has the newest first, by number.
    pub(super) fn before(&self) -> Result<i64> {
        Ok(self.last()?.unwrap_or(i64::MAX))
    }

    /// `all` is in the order of its names.
    pub(super) fn by_name<T>(&self, all: Vec<T>, name: impl Fn(&T) -> String) -> Page<T> {
        self.page(all.into_iter().skip_while(|item| name(item) <= self.cursor), &name)
    }

    /// `rest` is what comes after the cursor, in order.
    pub(super) fn page<T>(
        &self,
        rest: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> Page<T> {
        let mut rest = rest.into_iter();
        let items: Vec<T> = rest.by_ref().take(self.limit.into()).collect();
        Page { next: rest.next().and(items.last()).map(key), items }
    }
}
