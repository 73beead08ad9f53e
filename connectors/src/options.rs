//! Shapes that the options of several sources, sinks and steps share.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// An option with a short form, which is one value, and a full form, which is a list or a map.
///
/// serde's `untagged` would do, but it loses the line and the cause of an error.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
pub enum Either<Short, Full> {
    Short(Short),
    Full(Full),
}

/// One value or a list of them.
pub type OneOrMany<T = String> = Either<T, Vec<T>>;

impl<T> OneOrMany<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::Short(one) => std::slice::from_ref(one),
            Self::Full(many) => many,
        }
    }
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Full(Vec::new())
    }
}

pub fn listed<T>(option: &Option<OneOrMany<T>>) -> &[T] {
    option.as_ref().map_or(&[], OneOrMany::as_slice)
}

/// The name under which [`Either`] asks for a value of any shape. The pipeline's reader offers
/// a single value as a newtype, so that it can still be read as text, a number or a flag.
pub const ANY_SHAPE: &str = "$hakobu::any_shape";

impl<'de, Short: Deserialize<'de>, Full: Deserialize<'de>> Deserialize<'de> for Either<Short, Full> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(ANY_SHAPE, Shapes(PhantomData))
    }
}

struct Shapes<Short, Full>(PhantomData<(Short, Full)>);

impl<'de, Short: Deserialize<'de>, Full: Deserialize<'de>> Visitor<'de> for Shapes<Short, Full> {
    type Value = Either<Short, Full>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        Short::deserialize(value).map(Either::Short)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Full::deserialize(SeqAccessDeserializer::new(items)).map(Either::Full)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        Full::deserialize(MapAccessDeserializer::new(entries)).map(Either::Full)
    }
}

/// A token, password or key. It cannot be printed by accident.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

/// For an option whose value may be a bare `NULL` or nothing at all, which must not count as leaving it out.
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// A length of time such as `90s`, `10m`, `2h` or `1d`.
pub fn parse_duration(text: &str) -> Option<std::time::Duration> {
    let (count, unit) = text.trim().split_at(text.trim().find(|character: char| !character.is_ascii_digit())?);
    let seconds =
        [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)].into_iter().find(|(name, _)| *name == unit.trim())?.1;
    Some(std::time::Duration::from_secs(u64::from(count.parse::<u32>().ok()?) * seconds))
}

/// A value of the pipeline file, for options that need to know how it was written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scalar {
    /// With its variables filled in.
    pub text: String,
    /// The parts of `text` that came from variables, in order.
    pub variables: Vec<FilledVariable>,
    /// Without quotes.
    pub is_bare: bool,
}

/// One use of a variable in a [`Scalar`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilledVariable {
    pub name: String,
    /// The byte range of its value in [`Scalar::text`].
    pub range: std::ops::Range<usize>,
    /// Its value as [`Scalar::to_stable_text`] prints it.
    pub stable_text: String,
    /// Whether any of its value came from an environment variable, directly or through a definition.
    pub is_from_environment: bool,
}

pub enum Part<'a> {
    Written(&'a str),
    /// A variable's value, which must stay a value in whatever language the text is.
    Filled(&'a str),
}

/// The name under which [`Scalar`] asks for [`Scalar::to_json`].
pub const WHOLE_SCALAR: &str = "$hakobu::scalar";

impl Scalar {
    /// The text, if it stands in the file just so, without quotes or variables.
    pub fn bare(&self) -> Option<&str> {
        (self.is_bare && self.variables.is_empty()).then_some(&self.text)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.bare(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// Written and filled parts by turns, starting and ending with a written one.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for FilledVariable { range, .. } in &self.variables {
            parts.extend([Part::Written(&self.text[start..range.start]), Part::Filled(&self.text[range.clone()])]);
            start = range.end;
        }
        parts.push(Part::Written(&self.text[start..]));
        parts
    }

    /// Returns a text that is the same in every run: variables are filled in, except that each time variable and
    /// `run.id` is printed as `${name}`, even inside another variable's definition or when `--var` overrides it.
    ///
    /// The result may contain secrets from the environment, so store only a hash of it.
    pub fn to_stable_text(&self) -> String {
        let mut stable_text = String::new();
        let mut offset = 0;
        for variable in &self.variables {
            stable_text.push_str(&self.text[offset..variable.range.start]);
            stable_text.push_str(&variable.stable_text);
            offset = variable.range.end;
        }
        stable_text + &self.text[offset..]
    }

    /// Encodes all fields as one string, in which the pipeline's reader passes them through serde.
    pub fn to_json(&self) -> String {
        serde_json::json!([self.text, self.variables, self.is_bare]).to_string()
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "$hakobu::scalar")]
        struct Json(String);

        let Json(json) = Json::deserialize(deserializer)?;
        let (text, variables, is_bare) = serde_json::from_str(&json).map_err(serde::de::Error::custom)?;
        Ok(Self { text, variables, is_bare })
    }
}

impl JsonSchema for Scalar {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["string", "number", "boolean", "null"]})
    }
}
