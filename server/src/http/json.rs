//! Reads a JSON body, within limits on its size and on what it grows to.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use futures_util::StreamExt;
use lariat_model::{Size, text};
use serde::de::DeserializeOwned;

use super::room::{self, MOST_PARSED, Ticket, make_room};
use crate::{Error, Result};

/// serde_json refuses what is deeper.
const DEEPEST: usize = 128;
/// What a `serde_json::Value` takes: a map is a whole node of a tree, however little it holds.
const OBJECT: usize = 640;
const VALUE: usize = 64;
/// How many times its route's limit a body may grow to.
const MOST_GROWTH: usize = 16;

/// A JSON body of at most `LIMIT` bytes. No body at all is read as `{}`.
pub(crate) struct Body<T, const LIMIT: usize = { 64 << 10 }>(pub(crate) T);

impl<S: Sync, T: DeserializeOwned, const LIMIT: usize> FromRequest<S> for Body<T, LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        read_json(request, LIMIT).await.map(Self)
    }
}

/// A body that has been read, and is not yet parsed.
pub(crate) struct Unparsed<const LIMIT: usize>(Text);

impl<S: Sync, const LIMIT: usize> FromRequest<S> for Unparsed<LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        read(request, LIMIT).await.map(Self)
    }
}

impl<const LIMIT: usize> Unparsed<LIMIT> {
    pub(crate) async fn at_once<T: DeserializeOwned>(self) -> Result<T> {
        self.0.parsed().await
    }

    /// For what a whole fleet uploads after a power cut, and sends again if it is refused. These
    /// queue among themselves, so that no lease, build or operator waits behind them all.
    pub(crate) async fn in_turn<T: DeserializeOwned>(self) -> Result<T> {
        if let Some(ticket) = &self.0.ticket {
            ticket.turn_to_upload().await?;
        }
        self.at_once().await
    }
}

pub(crate) async fn read_json<T: DeserializeOwned>(request: Request, limit: usize) -> Result<T> {
    read(request, limit).await?.parsed().await
}

struct Text {
    bytes: Vec<u8>,
    weight: usize,
    ticket: Option<Arc<Ticket>>,
}

impl Text {
    async fn parsed<T: DeserializeOwned>(self) -> Result<T> {
        if let Some(ticket) = self.ticket {
            ticket.room_to_parse(self.weight).await?;
        }
        parse(&self.bytes)
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes) {
        [] => b"{}",
        json => json,
    };
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = from_json(&mut reader)?;
    reader
        .end()
        .map(|()| value)
        .map_err(|error| Error::Invalid(format!("the body is not JSON: {error}")))
}

async fn read(request: Request, limit: usize) -> Result<Text> {
    let too_large =
        || Error::TooLarge(format!("this route takes a body of {} at most", Size(limit as u64)));
    let (ticket, length) = (Ticket::of(&request), room::length(&request).unwrap_or(limit));
    if length > limit {
        return Err(too_large());
    }
    let mut chunks = make_room(request, limit).await?.into_body().into_data_stream();
    let mut bytes = Vec::with_capacity(length);
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|error| Error::Invalid(format!("the body broke off: {error}")))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }

    let weight = weight(&bytes, MOST_PARSED.min(limit * MOST_GROWTH)).ok_or_else(|| {
        Error::TooLarge("the body has too many values for this route: send fewer at once".into())
    })?;
    Ok(Text { bytes, weight, ticket })
}

/// About the memory that parsing would take, beside the text's own. None if that is over `most`.
pub(super) fn weight(json: &[u8], most: usize) -> Option<usize> {
    let (mut bytes, mut weight, mut depth) = (json.iter(), 0, 0_usize);
    while let Some(byte) = bytes.next().filter(|_| depth <= DEEPEST && weight <= most) {
        match byte {
            b'{' => (weight, depth) = (weight + OBJECT, depth + 1),
            b'[' => (weight, depth) = (weight + 2 * VALUE, depth + 1),
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => weight += VALUE,
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            _ => {}
        }
    }
    (weight <= most).then_some(weight)
}

/// The error names the field.
pub(crate) fn from_json<'de, T, D>(json: D) -> Result<T>
where
    T: DeserializeOwned,
    D: serde::Deserializer<'de, Error = serde_json::Error>,
{
    serde_path_to_error::deserialize(json).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner());
        let message = match path.as_str() {
            _ if !cause.is_data() => format!("the body is not JSON: {cause}"),
            "." => cause.to_string(),
            _ => format!("`{path}`: {cause}"),
        };
        Error::Invalid(text::line(&message, 1_000))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn what_a_string_holds_neither_adds_weight_nor_hides_any(text in r#"[\[\]{},"\\a]{0,12}"#) {
            let json = json!([{text.clone(): text}, {}]).to_string();
            let expected = 2 * OBJECT + 3 * VALUE;
            prop_assert_eq!(weight(json.as_bytes(), expected), Some(expected));
            prop_assert_eq!(weight(json.as_bytes(), expected - 1), None);
        }
    }
}
