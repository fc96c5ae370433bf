//! One page of a searched list, and the links to its neighbours. `pager.html` shows it.

use serde::Deserialize;

use crate::{format::Count, page};

pub(crate) const PAGE_SIZE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Search {
    pub(crate) q: String,
    pub(crate) page: usize,
}

pub(crate) struct Pager {
    path: &'static str,
    pub(crate) search: String,
    pub(crate) matches: usize,
    /// From 1.
    page: usize,
    /// What else each link carries.
    pub(crate) kept: Vec<(&'static str, &'static str)>,
}

impl Pager {
    /// A page past the end is the last.
    pub(crate) fn new(path: &'static str, search: &Search, matches: usize) -> Self {
        let page = search.page.min(matches.div_ceil(PAGE_SIZE)).max(1);
        Self { path, search: search.q.trim().into(), matches, page, kept: Vec::new() }
    }

    /// Gives the page's items too.
    pub(crate) fn of<T>(path: &'static str, search: &Search, matches: Vec<T>) -> (Self, Vec<T>) {
        let pager = Self::new(path, search, matches.len());
        let items = matches.into_iter().skip((pager.page - 1) * PAGE_SIZE).take(PAGE_SIZE);
        (pager, items.collect())
    }

    fn link(&self, path: &str, page: usize) -> String {
        let page = if page > 1 { page.to_string() } else { String::new() };
        page::link(
            path,
            &[&[("q", self.search.as_str()), ("page", &page)], &self.kept[..]].concat(),
        )
    }

    /// Where the list fetches itself again.
    pub(crate) fn source(&self) -> String {
        self.link(&format!("/fragments{}", self.path), self.page)
    }

    pub(crate) fn previous(&self) -> Option<String> {
        (self.page > 1).then(|| self.link(self.path, self.page - 1))
    }

    pub(crate) fn next(&self) -> Option<String> {
        (self.page * PAGE_SIZE < self.matches).then(|| self.link(self.path, self.page + 1))
    }

    /// `51–100 of 1,234`
    pub(crate) fn shown(&self) -> String {
        let (first, last) = ((self.page - 1) * PAGE_SIZE + 1, self.page * PAGE_SIZE);
        let [first, last, all] = [first, last.min(self.matches), self.matches].map(|n| n.grouped());
        format!("{first}–{last} of {all}")
    }
}
