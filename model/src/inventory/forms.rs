//! Reads the keys that may be written in more than one way, with errors that say what is wrong.

use std::{collections::BTreeMap, fmt, marker::PhantomData, str::FromStr};

use serde::{Deserialize, Deserializer, de};

/// A map that refuses a name given twice, where serde's own keeps the last: `Node01` and `node01`
/// are one host.
pub(super) fn named<'de, D, K, V>(deserializer: D) -> Result<BTreeMap<K, V>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Ord + fmt::Display,
    V: Deserialize<'de>,
{
    struct Named<K, V>(BTreeMap<K, V>);

    impl<'de, K, V> de::Visitor<'de> for Named<K, V>
    where
        K: Deserialize<'de> + Ord + fmt::Display,
        V: Deserialize<'de>,
    {
        type Value = BTreeMap<K, V>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map from names to their keys")
        }

        // A heading with nothing under it.
        fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
            Ok(self.0)
        }

        fn visit_some<D: Deserializer<'de>>(
            self,
            deserializer: D,
        ) -> Result<Self::Value, D::Error> {
            deserializer.deserialize_map(self)
        }

        fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some(name) = map.next_key::<K>()? {
                if self.0.contains_key(&name) {
                    return Err(de::Error::custom(format!("`{name}` is declared twice")));
                }
                self.0.insert(name, map.next_value()?);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_option(Named(BTreeMap::new()))
}

/// A map of keys, or the text that is short for one. `#[serde(untagged)]` would lose the reason for
/// a refusal.
pub(super) fn short_or_long<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + FromStr<Err: fmt::Display>,
{
    struct Either<T>(PhantomData<T>);

    impl<'de, T> de::Visitor<'de> for Either<T>
    where
        T: Deserialize<'de> + FromStr<Err: fmt::Display>,
    {
        type Value = Option<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or a map")
        }

        fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            text.parse().map(Some).map_err(E::custom)
        }

        fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            T::deserialize(de::value::MapAccessDeserializer::new(map)).map(Some)
        }
    }

    deserializer.deserialize_any(Either(PhantomData))
}

/// A key that is `true`, `false` or a map of settings. An untagged enum's error would not say which
/// of those is wrong.
pub(crate) struct SwitchOrMap<T, Settings> {
    pub(crate) expected: &'static str,
    pub(crate) switch: fn(bool) -> T,
    pub(crate) map: fn(Settings) -> T,
}

impl<'de, T, Settings: Deserialize<'de>> de::Visitor<'de> for SwitchOrMap<T, Settings> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_bool<E: de::Error>(self, on: bool) -> Result<T, E> {
        Ok((self.switch)(on))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        Settings::deserialize(de::value::MapAccessDeserializer::new(map)).map(self.map)
    }
}
