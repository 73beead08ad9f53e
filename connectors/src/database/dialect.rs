//! Where the three databases spell SQL differently.

use hakobu_sql::{Error, Result};

use super::kind::{Column, Kind};
use crate::options::{Part, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
    MySql,
}

/// Text in a key of MySQL's needs a length, and a collation that tells `a` from `A`.
pub struct KeyText<'a> {
    collation: &'a str,
    characters: usize,
}

impl<'a> KeyText<'a> {
    /// For a key with columns of these kinds, which share its 3,072 bytes.
    pub fn new(collation: &'a str, key: &[Kind]) -> Self {
        const MOST_CHARACTERS: usize = 768;
        const CHARACTERS_A_NUMBER: usize = 2;
        let is_number =
            |kind: &&Kind| matches!(kind, Kind::Integer { .. } | Kind::Date | Kind::Timestamp { .. } | Kind::Boolean);
        let numbers = key.iter().filter(is_number).count();
        let share = MOST_CHARACTERS.saturating_sub(numbers * CHARACTERS_A_NUMBER) / (key.len() - numbers).max(1);
        Self { collation, characters: share.min(255) }
    }

    fn type_name(&self) -> String {
        format!("VARCHAR({}) COLLATE {}", self.characters, self.collation)
    }
}

/// The flags of MySQL's `sql_mode` that change how quotes are parsed. The other databases have none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quoting {
    pub no_backslash_escapes: bool,
    /// Double quotes enclose a name.
    pub ansi_quotes: bool,
    /// Square brackets enclose a name.
    pub bracket_names: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentType {
    String,
    Name,
    Comment,
}

/// The lexer's state at some offset of a SQL text.
#[derive(Clone, PartialEq, Eq)]
enum Open {
    Nothing,
    Quote {
        quote: char,
        has_escapes: bool,
    },
    LineComment,
    /// Only PostgreSQL's comments nest.
    BlockComment {
        depth: usize,
    },
    /// A quotation with no escapes, which ends with this text.
    Dollars(String),
}

impl Dialect {
    pub fn name(self, name: &str) -> String {
        // SQLite would take a misspelled name in double quotes for text.
        let quote = if self == Self::Postgres { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    pub fn names<'a>(self, names: impl IntoIterator<Item = &'a String>) -> String {
        names.into_iter().map(|name| self.name(name)).collect::<Vec<_>>().join(", ")
    }

    /// The placeholder for parameter `number`, from 1.
    pub fn parameter(self, number: usize) -> String {
        if self == Self::Postgres { format!("${number}::text") } else { "?".to_owned() }
    }

    /// Returns a string literal that means `text` under any `sql_mode` or `standard_conforming_strings`.
    pub fn literal(self, text: &str) -> String {
        match self {
            Self::Postgres if text.contains('\\') => format!("E'{}'", escaped(text, '\'', true)),
            Self::MySql if text.contains('\\') => {
                let hex_digits: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
                format!("_utf8mb4 X'{hex_digits}'")
            }
            _ => format!("'{}'", escaped(text, '\'', false)),
        }
    }

    /// The user's SQL, in which a variable is always one text value, inside quotes or not.
    pub fn fill(self, sql: &Scalar, quoting: Quoting) -> Result<String> {
        let (mut text, mut open) = (String::new(), Open::Nothing);
        for part in sql.parts() {
            match (part, &open) {
                (Part::Written(written), _) => {
                    open = self.follow(open, written, quoting);
                    text.push_str(written);
                }
                (Part::Filled(value), _) if value.contains('\0') || text.ends_with('\\') => {
                    return Err(Error::invalid("a variable in SQL cannot hold a NUL or follow a backslash"));
                }
                (Part::Filled(value), Open::Nothing) => text.push_str(&format!(" {} ", self.literal(value))),
                (Part::Filled(value), Open::Quote { quote, has_escapes }) => {
                    text.push_str(&escaped(value, *quote, *has_escapes))
                }
                (Part::Filled(_), Open::LineComment | Open::BlockComment { .. }) => text.push(' '),
                (Part::Filled(_), Open::Dollars(_)) => {
                    return Err(Error::invalid(
                        "a variable cannot stand inside $$ quotes or [brackets]. Use single quotes",
                    ));
                }
            }
        }
        // The line break ends a last comment before anything is put after it.
        Ok(format!("{}\n", text.trim_end_matches(|last: char| last == ';' || last.is_whitespace())))
    }

    /// If `sql` starts with a quotation or a comment, returns its type and its length in bytes.
    pub fn measure_segment(self, sql: &str, quoting: Quoting) -> Option<(SegmentType, usize)> {
        let (mut open, mut length) = self.advance_lexer(Open::Nothing, sql, ' ', quoting);
        let segment_type = match open {
            Open::Nothing => return None,
            Open::LineComment | Open::BlockComment { .. } => SegmentType::Comment,
            Open::Quote { quote: '\'', .. } => SegmentType::String,
            Open::Quote { quote: '"', .. } if self == Self::MySql && !quoting.ansi_quotes => SegmentType::String,
            Open::Quote { .. } | Open::Dollars(_) => SegmentType::Name,
        };

        while open != Open::Nothing && length < sql.len() {
            let (next_state, consumed) = self.advance_lexer(open, &sql[length..], ' ', quoting);
            open = next_state;
            length += consumed;
        }
        Some((segment_type, length))
    }

    fn follow(self, mut open: Open, mut rest: &str, quoting: Quoting) -> Open {
        let mut previous = ' ';
        while let Some(first) = rest.chars().next() {
            let skipped;
            (open, skipped) = self.advance_lexer(open, rest, previous, quoting);
            // In `LIKE'…'` the E belongs to a word.
            previous = if matches!(first, 'e' | 'E') && previous.is_alphanumeric() { 'x' } else { first };
            rest = &rest[skipped..];
        }
        open
    }

    /// Consumes the start of `rest`, which follows the character `previous`. Returns the new state and the bytes consumed.
    fn advance_lexer(self, open: Open, rest: &str, previous: char, quoting: Quoting) -> (Open, usize) {
        let Some(first) = rest.chars().next() else { return (open, 0) };
        let tag = || {
            rest[1..]
                .find(|character: char| !character.is_alphanumeric() && character != '_')
                .filter(|end| rest[1 + end..].starts_with('$'))
        };

        match open {
            Open::Nothing => match (first, self) {
                ('\'' | '"' | '`', Self::MySql) => {
                    let is_string = first == '\'' || first == '"' && !quoting.ansi_quotes;
                    (Open::Quote { quote: first, has_escapes: is_string && !quoting.no_backslash_escapes }, 1)
                }
                ('\'' | '"' | '`', _) => {
                    let has_escapes = self == Self::Postgres && first == '\'' && matches!(previous, 'e' | 'E');
                    (Open::Quote { quote: first, has_escapes }, 1)
                }
                ('[', _) if self == Self::Sqlite || quoting.bracket_names => (Open::Dollars("]".to_owned()), 1),
                ('#', Self::MySql) => (Open::LineComment, 1),
                ('$', Self::Postgres) if !previous.is_alphanumeric() => {
                    tag().map_or((Open::Nothing, 1), |end| (Open::Dollars(rest[..end + 2].to_owned()), end + 2))
                }
                _ if rest.starts_with("--") && (self != Self::MySql || rest[2..].starts_with(char::is_whitespace)) => {
                    (Open::LineComment, 2)
                }
                _ if rest.starts_with("/*") => (Open::BlockComment { depth: 1 }, 2),
                _ => (Open::Nothing, first.len_utf8()),
            },
            Open::Quote { quote, has_escapes }
                if has_escapes && first == '\\' || first == quote && rest[1..].starts_with(quote) =>
            {
                (open, 1 + rest[1..].chars().next().map_or(0, char::len_utf8))
            }
            Open::Quote { quote, .. } if first == quote => (Open::Nothing, 1),
            Open::LineComment if first == '\n' => (Open::Nothing, 1),
            Open::BlockComment { depth: 1 } if rest.starts_with("*/") => (Open::Nothing, 2),
            Open::BlockComment { depth } if rest.starts_with("*/") => (Open::BlockComment { depth: depth - 1 }, 2),
            Open::BlockComment { depth } if self == Self::Postgres && rest.starts_with("/*") => {
                (Open::BlockComment { depth: depth + 1 }, 2)
            }
            Open::Dollars(end) if rest.starts_with(&end) => (Open::Nothing, end.len()),
            other => (other, first.len_utf8()),
        }
    }

    /// The type of a new column, which may be part of a key.
    pub fn type_name(self, kind: &Kind, key: Option<&KeyText>) -> String {
        let (is_key, key_text) = (key.is_some(), key.map(KeyText::type_name));
        let choose = |names: [&str; 3]| names[self as usize].to_owned();
        match kind {
            Kind::Integer { .. } => choose(["INTEGER", "bigint", "BIGINT"]),
            Kind::Unsigned64 => choose(["DECIMAL_TEXT(20,0)", "numeric(20,0)", "BIGINT UNSIGNED"]),
            // A name with TEXT in it keeps SQLite from turning the digits into a double.
            Kind::Decimal { precision: precision @ 16.., scale } if self == Self::Sqlite => {
                format!("DECIMAL_TEXT({precision},{scale})")
            }
            Kind::Decimal { precision, scale } => format!("DECIMAL({precision},{scale})"),
            Kind::UnconstrainedDecimal { scale } => {
                choose(["DECIMAL_TEXT", "numeric", &format!("DECIMAL(38,{scale})")])
            }
            Kind::AnyNumber { .. } => choose(["TEXT", "numeric", "LONGTEXT"]),
            Kind::Float32 => choose(["REAL", "real", "FLOAT"]),
            Kind::Float64 => choose(["REAL", "double precision", "DOUBLE"]),
            Kind::Boolean => "BOOLEAN".to_owned(),
            Kind::Date => "DATE".to_owned(),
            Kind::Timestamp { digits: 7.., .. } if self == Self::Sqlite => "TIMESTAMP(9)".to_owned(),
            Kind::Timestamp { zoned, .. } => {
                choose(["TIMESTAMP", if *zoned { "timestamptz" } else { "timestamp" }, "DATETIME(6)"])
            }
            Kind::Array(item) if self == Self::Postgres => format!("{}[]", self.type_name(item, None)),
            // jsonb would reorder keys and drop duplicate ones.
            Kind::Json | Kind::Array(_) => choose(["JSON_TEXT", "json", "JSON"]),
            Kind::Uuid => choose(["TEXT", "uuid", "CHAR(36)"]),
            Kind::Binary => choose(["BLOB", "bytea", if is_key { "VARBINARY(255)" } else { "LONGBLOB" }]),
            _ => choose(["TEXT", "text", key_text.as_deref().unwrap_or("LONGTEXT")]),
        }
    }

    /// Whether the bulk path carries this column as text that the server has yet to convert.
    pub fn needs_cast(self, column: &Column) -> bool {
        self == Self::Postgres && matches!(column.kind, Kind::Array(_) | Kind::Other { .. })
    }

    /// Whether two values of a column differ, nulls and letter case included.
    pub fn differs(self, column: &Column, one: &str, other: &str) -> String {
        match (self, &column.kind) {
            (Self::Sqlite, _) => format!("{one} IS NOT {other} COLLATE BINARY"),
            // Some of these have no equality, or one that overlooks a change.
            (Self::Postgres, Kind::Json | Kind::Array(_) | Kind::Other { .. } | Kind::Text { .. }) => {
                format!("({one})::text COLLATE \"C\" IS DISTINCT FROM ({other})::text COLLATE \"C\"")
            }
            (Self::Postgres, _) => format!("{one} IS DISTINCT FROM {other}"),
            (Self::MySql, Kind::Text { .. } | Kind::Json | Kind::Other { .. }) => {
                format!("NOT (CAST({one} AS BINARY) <=> CAST({other} AS BINARY))")
            }
            (Self::MySql, _) => format!("NOT ({one} <=> {other})"),
        }
    }
}

fn escaped(text: &str, quote: char, has_escapes: bool) -> String {
    let text = if has_escapes { text.replace('\\', "\\\\") } else { text.to_owned() };
    text.replace(quote, &format!("{quote}{quote}"))
}
