//! A secret that roles can use.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor},
};

use crate::Secret;

pub const LARGEST_SECRET: usize = 64 << 10;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum RoleSecret {
    Given {
        value: Secret,
    },
    /// Letters and digits, which the server chooses once. `generate` is always true.
    Generated {
        generate: bool,
        length: u16,
    },
}

const FORMS: &str = "a secret is a string in quotes, `{env: NAME}`, `{file: PATH}`, or \
                     `{generate: true}` with a `length` from 16 to 1024 if you wish";

impl<'de> Deserialize<'de> for RoleSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde's own errors quote the value that they refuse.
        deserializer.deserialize_any(Forms).map_err(|_| de::Error::custom(FORMS))
    }
}

struct Forms;

impl<'de> Visitor<'de> for Forms {
    type Value = RoleSecret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<RoleSecret, E> {
        Ok(RoleSecret::Given { value: Secret::new(text) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RoleSecret, A::Error> {
        let (mut values, mut generate, mut length) = (Vec::new(), false, None);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "value" => values.push(map.next_value()?),
                "env" => values.push(Secret::Env(map.next_value()?)),
                "file" => values.push(Secret::File(map.next_value()?)),
                "generate" => generate = map.next_value()?,
                "length" => length = Some(map.next_value()?),
                _ => return Err(de::Error::custom(FORMS)),
            }
        }
        match (values.as_slice(), generate, length) {
            ([value], false, None) => Ok(RoleSecret::Given { value: value.clone() }),
            ([], true, None | Some(16..=1024)) => {
                Ok(RoleSecret::Generated { generate, length: length.unwrap_or(32) })
            }
            _ => Err(de::Error::custom(FORMS)),
        }
    }
}
