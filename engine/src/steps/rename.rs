use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::OneOrMany;
use hakobu_sql::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan::Stage;

/// Renames columns by a rule.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    style: Style,
    column: Option<String>,
    /// Default: all.
    columns: Option<OneOrMany>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Style {
    Upper,
    Lower,
    SnakeCase,
    UpperSnakeCase,
    Sanitize,
}

impl Rename {
    pub fn compile(&self, input: &SchemaRef) -> Result<Stage> {
        let mut stage = Stage::new(input);
        let all = self.column.is_none() && self.columns.is_none();
        for target in
            if all { (0..input.fields().len()).collect() } else { stage.targets(&self.column, &self.columns)? }
        {
            stage.outputs[target].0 = self.style.apply(input.field(target).name());
        }
        Ok(stage)
    }
}

impl Style {
    fn apply(self, name: &str) -> String {
        match self {
            Self::Upper => name.to_uppercase(),
            Self::Lower => name.to_lowercase(),
            Self::SnakeCase => split_words(name).to_lowercase(),
            Self::UpperSnakeCase => split_words(name).to_uppercase(),
            Self::Sanitize => {
                let lead = name.starts_with(|first: char| first.is_ascii_digit()).then_some('_');
                lead.into_iter()
                    .chain(
                        name.chars().map(|character| if character.is_ascii_alphanumeric() { character } else { '_' }),
                    )
                    .collect()
            }
        }
    }
}

/// A word starts at a capital that follows a small letter or a digit, or that ends a run of capitals.
fn split_words(name: &str) -> String {
    let characters: Vec<char> = name.chars().collect();
    let mut words = String::new();
    for (index, character) in characters.iter().enumerate() {
        let small_follows = characters.get(index + 1).is_some_and(|next| next.is_lowercase());
        let ends_word =
            |before: &char| before.is_lowercase() || before.is_numeric() || before.is_uppercase() && small_follows;
        if character.is_uppercase() && characters[..index].last().is_some_and(ends_word) {
            words.push('_');
        }
        words.push(if character.is_whitespace() { '_' } else { *character });
    }
    words
}
