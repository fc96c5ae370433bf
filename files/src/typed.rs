//! From the tree to the inventory's types. Serde stops at its first mistake, so each value that it
//! refuses is taken out, and the rest read again.

use std::{cell::RefCell, fmt, sync::Arc};

use lariat_model::text;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor,
};
use serde_json::Value;

use crate::tree::{Body, Member, Mistake, Node, Place, scalar};

/// Of one host or other thing.
const MOST_MISTAKES: usize = 20;

/// None if there is any mistake.
pub(crate) fn read<T: DeserializeOwned>(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<T> {
    let mut node = node.clone();
    // What has been taken out, or was meant by a misspelt key.
    let mut told: Vec<Vec<String>> = Vec::new();
    for _ in 0..MOST_MISTAKES {
        let trail = RefCell::default();
        let error = match T::deserialize(Reader { node: &node, trail: &trail }) {
            Ok(value) => return told.is_empty().then_some(value),
            Err(error) => error,
        };
        let mut trail: Vec<usize> = trail.into_inner();
        trail.reverse();
        let (mut path, place) = (Vec::new(), node.place);
        let place = take_out(&mut node, &trail, &mut path).unwrap_or(place);

        let subject: Vec<_> = path.iter().cloned().chain(error.missing.map(String::from)).collect();
        if !told.iter().any(|earlier| earlier.starts_with(&subject)) {
            // An unknown key may be the rest of a password, so the path does not repeat it.
            let is_unknown = error.is_unknown || error.message.starts_with("`bmc` takes");
            let shown = &path[..path.len().saturating_sub(is_unknown.into())];
            let keys: Vec<_> =
                shown.iter().filter(|it| !it.is_empty()).map(String::as_str).collect();
            let key = text::line(&keys.join("."), 200);
            let message = error.message.replacen("unknown field", "there is no key", 1);
            let is_named = key.is_empty() || message.starts_with(&format!("`{key}`"));
            mistakes.push(place.has(if is_named {
                message
            } else {
                format!("`{key}`: {message}")
            }));
        }
        let Some((_, parent)) = path.split_last() else { break };
        told.extend(error.meant.map(|key| [parent, &[key.into()]].concat()));
        told.push(path);
    }
    None
}

/// Gives where it was written. The path has an empty key for an item of a list.
fn take_out(node: &mut Node, trail: &[usize], path: &mut Vec<String>) -> Option<Place> {
    let (&at, deeper) = trail.split_first()?;
    match Arc::make_mut(&mut node.body) {
        Body::Map(members) => {
            path.push(members.get(at)?.key.clone());
            take_out(&mut members[at].value, deeper, path)
                .or_else(|| Some(members.remove(at).place))
        }
        Body::List(items) => {
            path.push(String::new());
            let place = take_out(items.get_mut(at)?, deeper, path);
            place.or_else(|| Some(items.remove(at).place))
        }
        _ => None,
    }
}

#[derive(Debug, Default)]
pub(crate) struct Error {
    pub(crate) message: String,
    is_unknown: bool,
    meant: Option<&'static str>,
    missing: Option<&'static str>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    /// The value is not quoted: it may be a secret in the wrong place.
    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Map => "a map",
            Unexpected::Seq => "a list",
            Unexpected::Unit => "nothing",
            _ => "a single value",
        };
        let expected = match expected.to_string() {
            told if told.starts_with("struct ") => "a map of keys".into(),
            told => told.replace("a sequence", "a list, such as [a, b]"),
        };
        Self::custom(format!("it takes {expected}, and has {found}"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let known = || known.iter().copied().filter(|key| *key != "wipe");
        let meant = text::closest(key, known());
        let remedy = match meant {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("the keys here are {}", text::list(known())),
        };
        let message = format!("unknown field `{}`: {remedy}", text::line(key, 80));
        Self { message, is_unknown: true, meant, missing: None }
    }

    fn missing_field(key: &'static str) -> Self {
        Self { missing: Some(key), ..Self::custom(format!("`{key}` is missing")) }
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    /// After an error, the way from the refused value up. It is kept apart from the error, which
    /// some types replace with their own.
    trail: &'a RefCell<Vec<usize>>,
}

impl Reader<'_> {
    fn parsed<T: DeserializeOwned>(self, wanted: &str) -> Result<T, Error> {
        let is_word =
            |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
        let value = self.node.text().filter(is_word).and_then(scalar);
        value.ok_or_else(|| de::Error::custom(format!("it takes {wanted}")))
    }
}

macro_rules! whole_numbers {
    ($($deserialize:ident $visit:ident $type:ty),+) => {$(
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.parsed(&format!("a whole number up to {}", <$type>::MAX))?)
        }
    )+};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &*self.node.body {
            Body::Blank | Body::Null => visitor.visit_unit(),
            Body::Plain(text) if may_be_more_than_text(text) => {
                match self.parsed::<Value>("a finite number, or text in quotes")? {
                    Value::Bool(yes) => visitor.visit_bool(yes),
                    Value::Number(number) => {
                        match (number.as_u64(), number.as_i64(), number.as_f64()) {
                            (Some(whole), ..) => visitor.visit_u64(whole),
                            (_, Some(whole), _) => visitor.visit_i64(whole),
                            (.., fraction) => visitor.visit_f64(fraction.unwrap_or_default()),
                        }
                    }
                    other => visitor.visit_str(other.as_str().unwrap_or(text)),
                }
            }
            Body::Plain(text) | Body::Text(text) => visitor.visit_str(text),
            Body::List(items) => {
                visitor.visit_seq(Children { rest: items, done: 0, trail: self.trail })
            }
            Body::Map(members) => {
                visitor.visit_map(Children { rest: members, done: 0, trail: self.trail })
            }
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.parsed("`true` or `false`")?)
    }

    whole_numbers!(deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.text() {
            Some(text) => visitor.visit_str(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_nothing() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.is_nothing() {
            true => visitor.visit_seq(Children::<Node> { rest: &[], done: 0, trail: self.trail }),
            false => self.deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &*self.node.body {
            // Serde would fill a struct from a list, in the order of its fields.
            Body::List(_) => Err(de::Error::invalid_type(Unexpected::Seq, &visitor)),
            Body::Plain(_) | Body::Text(_) => {
                Err(de::Error::invalid_type(Unexpected::Str(""), &visitor))
            }
            _ => visitor.visit_map(Children {
                rest: self.node.members(),
                done: 0,
                trail: self.trail,
            }),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u64 f32 f64 char bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

fn may_be_more_than_text(plain: &str) -> bool {
    let is_any_of = |words: &[&str]| words.iter().any(|word| plain.eq_ignore_ascii_case(word));
    is_any_of(&["true", "false", ".nan", ".inf", "+.inf", "-.inf"])
        || plain.trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit())
            && plain.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c))
}

struct Children<'a, T> {
    rest: &'a [T],
    done: usize,
    trail: &'a RefCell<Vec<usize>>,
}

impl<T> Children<'_, T> {
    fn blamed<V>(&self, read: Result<V, Error>) -> Result<V, Error> {
        read.inspect_err(|_| self.trail.borrow_mut().push(self.done))
    }

    fn value<'de, S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
        node: &Node,
    ) -> Result<S::Value, Error> {
        let value = self.blamed(seed.deserialize(Reader { node, trail: self.trail }));
        (self.rest, self.done) = (&self.rest[1..], self.done + 1);
        value
    }
}

impl<'de> de::SeqAccess<'de> for Children<'_, Node> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let rest = self.rest;
        rest.first().map(|item| self.value(seed, item)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Children<'_, Member> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let read = |member: &Member| {
            self.blamed(seed.deserialize(member.key.as_str().into_deserializer()))
        };
        self.rest.first().map(read).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let rest = self.rest;
        self.value(
            seed,
            &rest.first().ok_or_else(|| <Error as de::Error>::custom("a key is missing"))?.value,
        )
    }
}
