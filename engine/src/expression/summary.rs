//! What SQL text reveals before its input columns are known: whether it masks values, and which secrets it contains.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use hakobu_connectors::options::{FilledVariable, Part, Scalar};

const PLACEHOLDER_PREFIX: &str = "hakobu_variable_";
const DIGEST_FUNCTIONS: [&str; 9] = ["digest", "md5", "sha", "sha1", "sha2", "sha224", "sha256", "sha384", "sha512"];
const CLOCK_FUNCTIONS: [&str; 5] = ["now", "today", "current_date", "current_time", "current_timestamp"];

#[derive(Default)]
pub struct SqlSummary<'a> {
    /// Whether it calls a function that masks or hashes.
    pub masks_values: bool,
    /// Whether it names a function that returns the run's start time.
    pub reads_clock: bool,
    /// The variables that come from the environment, or are arguments of a cryptographic function.
    pub secret_variables: Vec<&'a FilledVariable>,
    /// The keys of `hash(x, key)` that are written in the SQL itself.
    pub literal_keys: Vec<String>,
    /// The variables in the keys of `hash(x, key)`.
    pub key_variables: Vec<&'a FilledVariable>,
}

/// An open parenthesis or bracket.
#[derive(Clone, Copy, Default)]
struct Group {
    /// Whether it is the argument list of `hash`.
    is_hash_call: bool,
    /// Whether it is inside the arguments of a cryptographic function.
    is_cryptographic: bool,
    /// Whether the current token is part of the key of `hash`.
    is_key: bool,
}

/// Returns whether the function `name`, in lowercase, hides its input. A calling program may add `mask_…` functions.
pub fn is_masking_function(name: &str) -> bool {
    name.split('_').next() == Some("mask") || is_hash_function(name)
}

fn is_hash_function(name: &str) -> bool {
    matches!(name.split('_').next(), Some("hash" | "hmac")) || DIGEST_FUNCTIONS.contains(&name)
}

/// Summarizes the tokens of `sql`, so that comments and string literals are not mistaken for calls.
/// It needs no valid syntax, because the error for invalid syntax must be redacted too.
pub fn summarize_sql(sql: &Scalar) -> SqlSummary<'_> {
    let mut summary = SqlSummary::default();
    summary.secret_variables.extend(sql.variables.iter().filter(|variable| variable.is_from_environment));

    let mut outer_groups = Vec::new();
    let mut group = Group::default();
    let mut previous = Token::EOF;
    for token in tokenize(sql) {
        match &token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                let function = match (&previous, &token) {
                    (Token::Word(word), Token::LParen) => word.value.to_lowercase(),
                    _ => String::new(),
                };
                summary.masks_values |= is_masking_function(&function);
                outer_groups.push(group);
                group.is_hash_call = function == "hash";
                group.is_cryptographic |= is_hash_function(&function) || function.ends_with("crypt");
            }
            Token::RParen | Token::RBracket | Token::RBrace => group = outer_groups.pop().unwrap_or_default(),
            Token::Comma => group.is_key |= group.is_hash_call,
            Token::Word(word) if CLOCK_FUNCTIONS.contains(&word.value.to_lowercase().as_str()) => {
                summary.reads_clock = true;
            }
            _ if group.is_cryptographic => {
                // In `hash(email 'key')` the comma is missing, and the syntax error would quote the key.
                let follows_name = matches!(&previous, Token::Word(word) if word.keyword == Keyword::NoKeyword);
                summary.add_argument(sql, &token, group.is_key || group.is_hash_call && follows_name);
            }
            _ => {}
        }
        previous = token;
    }
    summary
}

impl<'a> SqlSummary<'a> {
    /// Records the secrets in `token`, which is part of an argument of a cryptographic function.
    fn add_argument(&mut self, sql: &'a Scalar, token: &Token, is_key: bool) {
        let text = token.to_string();
        let find_variable = |rest: &str| sql.variables.get(rest.split_once('_')?.0.parse::<usize>().ok()?);
        let variables: Vec<_> = text.split(PLACEHOLDER_PREFIX).skip(1).filter_map(find_variable).collect();
        self.secret_variables.extend(variables.iter().filter(|variable| !variable.is_from_environment));
        if !is_key {
            return;
        }
        if !variables.is_empty() {
            self.key_variables.extend(variables);
            return;
        }

        match token {
            Token::SingleQuotedString(key)
            | Token::EscapedStringLiteral(key)
            | Token::NationalStringLiteral(key)
            | Token::Number(key, _) => self.literal_keys.push(key.clone()),
            Token::DollarQuotedString(key) => self.literal_keys.push(key.value.clone()),
            Token::Word(key) if key.quote_style.is_some() => self.literal_keys.push(key.value.clone()),
            _ => {}
        }
    }
}

/// Returns the tokens up to the first error, without whitespace and comments, and with a placeholder for each variable.
fn tokenize(sql: &Scalar) -> impl Iterator<Item = Token> {
    let mut text = String::new();
    for (index, part) in sql.parts().into_iter().enumerate() {
        match part {
            Part::Written(written) => text.push_str(written),
            Part::Filled(_) => text.push_str(&format!("{PLACEHOLDER_PREFIX}{}_", index / 2)),
        }
    }

    let mut tokens = Vec::new();
    Tokenizer::new(&GenericDialect, &text).tokenize_with_location_into_buf(&mut tokens).ok();
    tokens.into_iter().map(|token| token.token).filter(|token| !matches!(token, Token::Whitespace(_)))
}
