//! A form of the settings, as it was typed. `settings/fields.html` draws its controls.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    str::FromStr,
};

use axum::http::StatusCode;
use lariat_model::{Name, Secret, access::Access};
use lariat_server::{Error, Result};
use serde::Deserialize;

use crate::{fields::words, format::Message};

/// Before a group's name, in the name of its checkbox.
const GROUP: &str = "group.";

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Form {
    values: BTreeMap<String, String>,
    #[serde(skip)]
    refusal: Option<Refusal>,
}

struct Refusal {
    status: StatusCode,
    /// Empty if the message is about no one field.
    field: String,
    message: String,
}

pub(super) fn invalid(field: &str, why: impl Display) -> Error {
    Error::Invalid(format!("`{field}`: {why}"))
}

impl Form {
    pub(super) fn with(mut self, field: &str, value: impl ToString) -> Self {
        self.values.insert(field.into(), value.to_string());
        self
    }

    pub(super) fn with_access(self, Access { level, groups }: &Access) -> Self {
        let form = self.with("level", level).with("groups", groups.is_none());
        groups.iter().flatten().fold(form, |form, it| form.with(&format!("{GROUP}{it}"), true))
    }

    /// Messages name keys in backticks, and each field is named as its key is.
    pub(super) fn refused(mut self, error: Error) -> Self {
        let (status, message) = (error.status(), error.to_string());
        // A box that is not ticked is not sent, but the level beside it is.
        let is_field =
            |key: &str| self.values.contains_key(if key == "groups" { "level" } else { key });
        let named = message.runs().into_iter().find(|&(run, is_code)| is_code && is_field(run));
        let field = named.map(|(run, _)| run.to_owned()).unwrap_or_default();
        let message = message.strip_prefix(&format!("`{field}`: ")).unwrap_or(&message).into();
        self.refusal = Some(Refusal { status, field, message });
        self
    }

    pub(super) fn status(&self) -> StatusCode {
        self.refusal.as_ref().map_or(StatusCode::OK, |refusal| refusal.status)
    }

    pub(super) fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    pub(super) fn error(&self, field: &str) -> Option<&str> {
        self.refusal.as_ref().filter(|it| it.field == field).map(|it| it.message.as_str())
    }

    pub(super) fn typed(&self, field: &str) -> &str {
        self.values.get(field).map_or("", String::as_str)
    }

    pub(super) fn is_on(&self, field: &str) -> bool {
        self.typed(field) == "true"
    }

    /// Browsers end a text area's lines with CR LF.
    pub(super) fn text(&self, field: &str) -> Option<String> {
        Some(self.typed(field).trim().replace("\r\n", "\n")).filter(|text| !text.is_empty())
    }

    pub(super) fn words(&self, field: &str) -> impl Iterator<Item = &str> {
        words(self.typed(field))
    }

    pub(super) fn secret(&self, field: &str) -> Option<Secret> {
        Some(self.typed(field)).filter(|text| !text.is_empty()).map(Secret::new)
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(&self, field: &str) -> Result<T> {
        let text = self.text(field).ok_or_else(|| invalid(field, "fill this in"))?;
        text.parse().map_err(|why| invalid(field, why))
    }

    pub(super) fn number<T: FromStr>(&self, field: &str, range: &str) -> Result<T> {
        self.typed(field)
            .trim()
            .parse()
            .map_err(|_| invalid(field, format!("give a number {range}")))
    }

    fn ticked(&self) -> impl Iterator<Item = &str> {
        self.values.keys().filter_map(|field| field.strip_prefix(GROUP))
    }

    /// Each group, and whether it is ticked. One that was ticked stays, though it be deleted.
    pub(super) fn choices(&self, known: &[Name]) -> Vec<(String, bool)> {
        let known = known.iter().map(|group| (group.to_string(), false));
        let ticked = self.ticked().map(|group| (group.to_owned(), true));
        known.chain(ticked).collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    /// None for no limit, which is never given for want of a tick.
    pub(super) fn groups(&self) -> Result<Option<BTreeSet<Name>>> {
        let ticked = self.ticked().map(|it| it.parse().map_err(|why| invalid("groups", why)));
        let ticked: BTreeSet<Name> = ticked.collect::<Result<_>>()?;
        match (self.is_on("groups"), ticked.is_empty()) {
            (true, true) => Ok(None),
            (false, false) => Ok(Some(ticked)),
            _ => Err(invalid("groups", "tick either the first box, or some groups")),
        }
    }
}
