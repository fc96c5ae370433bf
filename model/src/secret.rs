//! A secret as the inventory gives it.

use std::{fmt, path::PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, Visitor},
    ser::SerializeMap,
};

use crate::Invalid;

/// Only [`Secret::Plain`] serialises to the secret itself, and the server keeps none of those.
#[derive(Debug, Clone)]
pub enum Secret {
    Plain(SecretString),
    /// Set, and not shown. Sent back to the server, it leaves the secret as it is.
    Masked,
    /// For the command line to resolve; the API never does.
    Env(String),
    /// As [`Secret::Env`].
    File(PathBuf),
}

impl Secret {
    /// What is shown in place of any secret.
    pub const MASK: &str = "********";

    pub fn new(text: &str) -> Self {
        if text == Self::MASK { Self::Masked } else { Self::Plain(text.into()) }
    }

    /// What the API is given under `key`. None leaves the secret as it is.
    pub fn plain(key: &str, given: Option<Self>) -> Result<Option<SecretString>, Invalid> {
        match given {
            Some(Self::Plain(text)) => Ok(Some(text)),
            None | Some(Self::Masked) => Ok(None),
            Some(Self::Env(_) | Self::File(_)) => Err(Invalid(format!(
                "`{key}` must be the text itself: the API reads no variable and no file"
            ))),
        }
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Plain(a), Self::Plain(b)) => a.expose_secret() == b.expose_secret(),
            (Self::Masked, Self::Masked) => true,
            (Self::Env(a), Self::Env(b)) => a == b,
            (Self::File(a), Self::File(b)) => a == b,
            _ => false,
        }
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (key, value) = match self {
            Self::Plain(secret) => return serializer.serialize_str(secret.expose_secret()),
            Self::Masked => return serializer.serialize_str(Self::MASK),
            Self::Env(name) => ("env", name.into()),
            Self::File(path) => ("file", path.to_string_lossy()),
        };
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry(key, &value)?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor)
    }
}

/// Serde's own errors quote the value that they refuse, so every case is spelled out.
struct SecretVisitor;

const FORMS: &str = "a secret is a string in quotes, `{env: NAME}` or `{file: PATH}`";

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Secret, E> {
        Ok(Secret::new(text))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Secret, A::Error> {
        let secret = match map.next_key::<String>()?.as_deref() {
            Some("env") => Secret::Env(map.next_value()?),
            Some("file") => Secret::File(map.next_value()?),
            _ => return Err(de::Error::custom(FORMS)),
        };
        match map.next_key::<de::IgnoredAny>()? {
            None => Ok(secret),
            Some(_) => Err(de::Error::custom(FORMS)),
        }
    }

    // YAML reads `0123` as a number, and its digits cannot be had back.
    fn visit_u64<E: de::Error>(self, _: u64) -> Result<Secret, E> {
        Err(E::custom(FORMS))
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Secret, E> {
        Err(E::custom(FORMS))
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Secret, E> {
        Err(E::custom(FORMS))
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Secret, E> {
        Err(E::custom(FORMS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_shows_in_no_error_and_no_debug_output() {
        for json in ["123456", "123456.5", r#"{"123456": "x"}"#] {
            let error = serde_json::from_str::<Secret>(json).unwrap_err().to_string();
            assert!(error.contains("in quotes") && !error.contains("123456"), "{error}");
        }
        assert!(!format!("{:?}", Secret::new("hunter2")).contains("hunter2"));
    }
}
