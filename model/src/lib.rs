//! Names, addresses, inventory and wire types, and the lifecycle. No I/O.
//!
//! Internal to the `lariat` binary. What is stable is the JSON that these types read and write:
//! it is stored in users' databases and spoken by installed agents.

pub mod access;
pub mod agent;
pub mod api;
pub mod bmc_setup;
pub mod console;
pub mod discovery;
pub mod doctor;
pub mod event;
pub mod explain;
pub mod fleet;
pub mod hardware;
pub mod hash;
pub mod health;
pub mod identity;
pub mod import;
pub mod inventory;
pub mod lease;
pub mod lifecycle;
pub mod plan;
pub mod power;
pub mod query;
pub mod quorum;
pub mod report;
pub mod revision;
pub mod role_event;
pub mod rollout;
pub mod service;
pub mod sync;
pub mod text;
pub mod webhook;

mod digest;
mod mac;
mod name;
mod secret;
mod size;

pub use digest::Digest;
pub use mac::Mac;
pub use name::{Domain, HostName, Name};
pub use secret::Secret;
pub use size::Size;

/// Why a piece of text is not the value that it should be, and what would be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    fn new(text: &str, what: &str, remedy: &str) -> Self {
        Self(format!("`{}` is not {what}: {remedy}", text::line(text, 80)))
    }
}

/// Gives a type with `FromStr` and `Display` the same spelling in JSON and YAML.
macro_rules! serde_as_text {
    ($type:ty) => {
        $crate::serde_as_text!($type, {"type": "string"});
    };
    ($type:ty, $schema:tt) => {
        $crate::schema_of!($type, $schema);

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Says what JSON a type reads, where that cannot be derived.
macro_rules! schema_of {
    ($type:ty, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use schema_of;

/// Stands for a `Timestamp` in a schema.
pub(crate) enum Time {}
schema_of!(Time, {"type": "string", "format": "date-time"});

/// Declares a string that only its `FromStr` can make.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        $crate::serde_as_text!($name);
    };
}
pub(crate) use checked_text;

/// Declares an enum of plain words, spelled alike in JSON, SQL, forms and messages.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$about])* $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Self::ALL.iter().copied().find(|word| word.as_str() == text.trim()).ok_or_else(|| {
                    let remedy = format!("use one of {}", [$($word),+].join(", "));
                    $crate::Invalid::new(text, "supported here", &remedy)
                })
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        $crate::serde_as_text!($name, {"type": "string", "enum": [$($word),+]});
    };
}
pub(crate) use words;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
