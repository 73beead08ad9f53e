//! Reads option structs from the YAML tree. A scalar is text until a struct asks for a number or a flag,
//! and every error gets the line of the innermost node that caused it.

use std::fmt::Display;

use hakobu_connectors::options::{ANY_SHAPE, WHOLE_SCALAR};
use hakobu_sql::names;
use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeSeed, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use super::Problem;
use super::yaml::{Node, Value};

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self { line: None, message: message.to_string() }
    }

    /// Leaves out the value, which could be a secret in the wrong place.
    fn invalid_type(found: Unexpected, wanted: &dyn de::Expected) -> Self {
        let found = match found {
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            _ => "a single value",
        };
        let wanted = match wanted.to_string() {
            wanted if wanted.contains("sequence") => "a list, such as [a, b]".to_owned(),
            wanted if wanted.contains("struct") || wanted.contains("map") => "a map of `key: value`".to_owned(),
            wanted => wanted,
        };
        Self::custom(format!("expected {wanted}, but found {found}"))
    }

    fn invalid_value(_: Unexpected, wanted: &dyn de::Expected) -> Self {
        Self::custom(if wanted.to_string().contains("nonzero") {
            "this must be 1 or more"
        } else {
            "this number is out of range"
        })
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        unknown("key", name, known)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        unknown("choice", name, known)
    }

    fn missing_field(name: &'static str) -> Self {
        let example = match name {
            "max" => ". Give the most bad rows to allow, as in `max: 100` or `max: 1%`",
            _ => "",
        };
        Self::custom(format!("`{name}` is missing{example}"))
    }
}

/// What a database and kintone call the same thing.
const TWINS: [(&str, &str); 4] = [("merge", "upsert"), ("upsert", "merge"), ("append", "insert"), ("insert", "append")];

fn unknown(what: &str, name: &str, known: &[&str]) -> Problem {
    let known = || known.iter().copied().filter(|name| !name.trim().is_empty());
    let twin =
        TWINS.iter().find(|(one, other)| *one == name && known().any(|name| name == *other)).map(|(_, other)| *other);
    // In `{token:abc}` the whole of it is a key.
    let (name, hint) = match name.split_once([':', '：', '=']).filter(|(key, _)| what == "key" && !key.is_empty()) {
        Some((key, _)) => (format!("{key}…"), " Write a plain colon and a space after a key.".to_owned()),
        None if name.contains('\u{3000}') => {
            (name.to_owned(), " It has a full-width space; use plain spaces.".to_owned())
        }
        None => (
            name.to_owned(),
            twin.or_else(|| names::nearest(name, known()))
                .map(|near| format!(" Did you mean `{near}`?"))
                .unwrap_or_default(),
        ),
    };
    de::Error::custom(format!("unknown {what} `{name}`.{hint} The {what}s here are {}", names::list(known())))
}

impl Node {
    pub fn read<'de, T: Deserialize<'de>>(&'de self) -> Result<T, Problem> {
        Entry(self).deserialize_seed(std::marker::PhantomData)
    }

    fn located<T>(&self, result: Result<T, Problem>) -> Result<T, Problem> {
        result.map_err(|problem| Problem { line: problem.line.or(Some(self.line)), ..problem })
    }

    fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar(scalar) if scalar.is_null())
    }
}

#[derive(Clone, Copy)]
struct Entry<'de>(&'de Node);

impl<'de> Entry<'de> {
    /// Also catches errors that come after the value was read, as those of `try_from` do.
    fn deserialize_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Problem> {
        self.0.located(seed.deserialize(self))
    }

    fn parse<T: std::str::FromStr>(self, wanted: &str) -> Result<T, Problem> {
        self.0
            .text()
            .and_then(|text| text.trim().parse().ok())
            .ok_or_else(|| de::Error::custom(format!("this must be {wanted}")))
    }
}

macro_rules! numbers {
    ($visit:ident, $wanted:literal: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.parse($wanted)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Entry<'de> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.0.value {
            Value::Scalar(scalar) => visitor.visit_str(&scalar.text),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Map(entries) => visitor.visit_map(Entries { entries: entries.iter(), current: None }),
        }
    }

    numbers!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    numbers!(visit_u64, "a whole number, not negative": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    numbers!(visit_f64, "a number": deserialize_f32 deserialize_f64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let flag = self.0.text().and_then(|text| hakobu_sql::cast::read_boolean(text).ok()?);
        visitor.visit_bool(flag.ok_or_else(|| <Problem as de::Error>::custom("this must be true or false"))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.0.is_null() { visitor.visit_seq(Items([].iter())) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.0.value {
            _ if self.0.is_null() => visitor.visit_map(MapDeserializer::new(std::iter::empty::<((), ())>())),
            // serde would fill a struct's fields from a list by position.
            Value::List(_) => Err(de::Error::invalid_type(Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if self.0.text().is_some() && !self.0.is_null() {
            return Err(de::Error::custom(format!(
                "expected a map of `key: value`, with keys such as {}",
                names::list(keys.iter().copied().take(4))
            )));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Problem> {
        match (name, &self.0.value) {
            (WHOLE_SCALAR, Value::Scalar(scalar)) => visitor.visit_newtype_struct(scalar.to_json().into_deserializer()),
            (WHOLE_SCALAR, _) => {
                Err(de::Error::custom("expected a single value. If this is JSON or holds `: `, put it in quotes"))
            }
            (ANY_SHAPE, Value::List(_) | Value::Map(_)) => self.deserialize_any(visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        what: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        // The enums with a lowercase name are the ones written as a map with one key.
        let is_kind = what.starts_with(char::is_lowercase);
        match &self.0.value {
            Value::Scalar(scalar) if !is_kind => {
                let choice = names::position(&scalar.text, choices.iter().copied())
                    .map_or(scalar.text.as_str(), |index| choices[index]);
                visitor.visit_enum(choice.into_deserializer())
            }
            Value::Map(entries) if is_kind && entries.len() == 1 => match entries[0].0.text() {
                Some(kind) if !choices.contains(&kind) => entries[0].0.located(Err(unknown(what, kind, choices))),
                _ => visitor.visit_enum(de::value::MapAccessDeserializer::new(Entries {
                    entries: entries.iter(),
                    current: None,
                })),
            },
            Value::Map(entries) if is_kind && entries.len() > 1 => {
                let [first, second] = [0, 1].map(|index| entries[index].0.text().unwrap_or_default());
                let remedy = if what == "step" { ", or start a new step with `-`" } else { "" };
                entries[1].0.located(Err(de::Error::custom(format!(
                    "a {what} has one key, its kind. Indent `{second}` under `{first}`{remedy}"
                ))))
            }
            _ if is_kind => Err(de::Error::custom(format!(
                "a {what} is a map with one key, its kind: {}",
                names::list(choices.iter().copied())
            ))),
            _ => Err(de::Error::custom(format!("this must be one of {}", names::list(choices.iter().copied())))),
        }
    }

    serde::forward_to_deserialize_any! { char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any }
}

struct Items<'de>(std::slice::Iter<'de, Node>);

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        self.0.next().map(|item| Entry(item).deserialize_seed(seed)).transpose()
    }
}

struct Entries<'de> {
    entries: std::slice::Iter<'de, (Node, Node)>,
    current: Option<&'de (Node, Node)>,
}

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        self.current = self.entries.next();
        self.current.map(|(key, _)| Entry(key).deserialize_seed(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let (key, value) = self.current.ok_or_else(|| <Problem as de::Error>::custom("a value is missing"))?;
        // An error that no inner node has claimed is about this key's value as a whole.
        seed.deserialize(Entry(value)).map_err(|problem| match problem.line {
            None => Problem::at(key.line, format!("{}: {}", key.text().unwrap_or_default(), problem.message)),
            Some(_) => problem,
        })
    }
}
