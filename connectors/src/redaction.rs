//! Removes the secrets of a pipeline from messages and from generated column names.

use std::ops::Range;

use hakobu_sql::Error;

use crate::options::{Part, Scalar};

pub const REDACTED: &str = "***";
/// A secret of this many bytes is replaced wherever it occurs. A shorter one would match parts of ordinary words.
const MIN_SUBSTRING_BYTES: usize = 6;
/// The shortest prefix of a secret that is recognized in a truncated text.
const MIN_PREFIX_CHARS: usize = 4;

/// One representation of a secret.
#[derive(Clone)]
struct Pattern {
    text: String,
    /// The replacement in a column name. It is `None` for a secret that is not part of any SQL.
    sql_label: Option<String>,
}

struct Match<'a> {
    range: Range<usize>,
    replacement: &'a str,
}

#[derive(Clone, Default)]
pub struct Redactor {
    patterns: Vec<Pattern>,
}

impl Redactor {
    /// Adds the value of an option such as `password`, which no message quotes on purpose.
    pub fn add_secret(&mut self, secret: &str) {
        self.add_pattern(secret, None);
    }

    /// Adds a value inside SQL, which parsers and servers do quote. `label` replaces it in column names.
    pub fn add_sql_secret(&mut self, secret: &str, label: &str) {
        let mut representations = vec![secret.to_owned()];
        for quote in ["'", "\""] {
            let doubled = secret.replace(quote, &quote.repeat(2));
            representations.extend([doubled.replace('\\', "\\\\"), doubled]);
        }
        representations.push(secret.escape_debug().to_string());
        representations.push(secret.escape_debug().to_string().replace("\\'", "'"));
        representations.extend(secret.lines().map(|line| line.trim().to_owned()));
        representations.sort();
        representations.dedup();

        for text in representations {
            self.add_pattern(&text, Some(label));
        }
    }

    fn add_pattern(&mut self, text: &str, sql_label: Option<&str>) {
        if !text.trim().is_empty() {
            self.patterns.push(Pattern { text: text.to_owned(), sql_label: sql_label.map(str::to_owned) });
        }
    }

    /// Redacts any message. Short secrets are left to [`Redactor::redact_sql_text`].
    pub fn redact_text(&self, text: &str) -> String {
        let mut matches = Vec::new();
        for pattern in self.patterns.iter().filter(|pattern| pattern.text.len() >= MIN_SUBSTRING_BYTES) {
            for (start, found) in text.match_indices(&pattern.text) {
                matches.push(Match { range: start..start + found.len(), replacement: REDACTED });
            }
        }
        replace_matches(text, matches)
    }

    /// Redacts a message that may quote SQL. It finds secrets of any length, in any letter case, and truncated ones.
    pub fn redact_sql_text(&self, text: &str) -> String {
        let matches = self.find_sql_secrets(text).into_iter().map(|found| Match { replacement: REDACTED, ..found });
        replace_matches(text, matches.collect())
    }

    /// Applies [`Redactor::redact_sql_text`] to `error`. Call it before a location is added, whose numbers could match.
    pub fn redact_sql_error(&self, error: Error) -> Error {
        error.map_text(|text| self.redact_sql_text(text))
    }

    /// Redacts the name of a result column of `sql`. Without `AS`, a column is named by the text of its expression.
    ///
    /// `may_be_stored_name` says that `name` may belong to a column of the queried table. It is then kept even if it
    /// equals a secret, because a variable may hold an ordinary word.
    pub fn redact_column_name(&self, name: &str, sql: &Scalar, may_be_stored_name: bool) -> String {
        let mut matches = self.find_sql_secrets(name);
        if matches.is_empty() || is_written_in(sql, name) {
            return name.to_owned();
        }

        let literal_start = find_first_literal(name).unwrap_or(name.len());
        let is_alias = |found: &Match| found.range.len() == name.len() || !name.contains(['(', '.']);
        matches.retain(|found| found.range.start >= literal_start || !may_be_stored_name && is_alias(found));
        replace_matches(name, matches)
    }

    fn find_sql_secrets(&self, text: &str) -> Vec<Match<'_>> {
        let text = text.to_ascii_lowercase();
        let quotations = find_quotations(&text);
        let mut matches = Vec::new();
        for pattern in &self.patterns {
            let Some(replacement) = &pattern.sql_label else { continue };
            let secret = pattern.text.to_ascii_lowercase();
            for (start, _) in text.match_indices(&secret) {
                let range = start..start + secret.len();
                // A quoted value may be the secret joined to a cell. One letter would match in most quoted words.
                let is_quoted = secret.len() > 1 && quotations.iter().any(|quotation| quotation.contains(&start));
                if secret.len() >= MIN_SUBSTRING_BYTES || is_quoted || is_whole_word(&text, &range) {
                    matches.push(Match { range, replacement });
                }
            }
            matches.extend(find_truncated(&text, &secret).into_iter().map(|range| Match { range, replacement }));
        }
        matches
    }
}

/// Returns the offset of the first quote, bracket or number argument in the text of an expression.
fn find_first_literal(expression: &str) -> Option<usize> {
    let bytes = expression.as_bytes();
    (0..bytes.len()).find(|offset| matches!(&bytes[*offset..], [b'\'' | b'"' | b'[', ..] | [b'(', b'0'..=b'9', ..]))
}

/// Returns whether `name` is in the text of `sql` itself, outside of its variables.
fn is_written_in(sql: &Scalar, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    sql.parts().into_iter().any(|part| {
        let Part::Written(text) = part else { return false };
        let text = text.to_ascii_lowercase();
        text.match_indices(&name).any(|(start, _)| is_whole_word(&text, &(start..start + name.len())))
    })
}

fn is_whole_word(text: &str, range: &Range<usize>) -> bool {
    let is_inside_word = |offset: usize| {
        text[..offset].ends_with(char::is_alphanumeric) && text[offset..].starts_with(char::is_alphanumeric)
    };
    !is_inside_word(range.start) && !is_inside_word(range.end)
}

/// Returns the ranges of `text` between single or double quotes. An apostrophe inside a word is no quote.
fn find_quotations(text: &str) -> Vec<Range<usize>> {
    let mut quotations = Vec::new();
    let mut opening: Option<(usize, &str)> = None;
    for (offset, quote) in text.match_indices(['\'', '"']) {
        match opening {
            None if !text[..offset].ends_with(char::is_alphanumeric) => opening = Some((offset, quote)),
            Some((start, open)) if open == quote && !text[offset + 1..].starts_with(char::is_alphanumeric) => {
                quotations.push(start..offset);
                opening = None;
            }
            _ => {}
        }
    }
    quotations.extend(opening.map(|(start, _)| start..text.len()));
    quotations
}

/// Finds the prefixes of `secret` at which a quotation ends. MySQL truncates both column names and quoted SQL.
fn find_truncated(text: &str, secret: &str) -> Vec<Range<usize>> {
    let Some((prefix_length, _)) = secret.char_indices().nth(MIN_PREFIX_CHARS) else { return Vec::new() };
    let mut ranges = Vec::new();
    for (start, _) in text.match_indices(&secret[..prefix_length]) {
        let common = text[start..].chars().zip(secret.chars()).take_while(|(left, right)| left == right);
        let end = start + common.map(|(character, _)| character.len_utf8()).sum::<usize>();
        let rest = &text[end..];
        if rest.is_empty() || rest.starts_with('\'') || rest.starts_with("...") {
            ranges.push(start..end);
        }
    }
    ranges
}

/// Replaces each match in `text`. Overlapping matches are replaced as one.
fn replace_matches(text: &str, mut matches: Vec<Match>) -> String {
    matches.sort_by_key(|found| (found.range.start, std::cmp::Reverse(found.range.end)));
    let mut result = String::new();
    let mut offset = 0;
    for found in matches {
        if found.range.start >= offset {
            result.push_str(&text[offset..found.range.start]);
            result.push_str(found.replacement);
        }
        offset = offset.max(found.range.end);
    }
    result + &text[offset..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_redactor(secret: &str) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.add_sql_secret(secret, "${env.K}");
        redactor
    }

    #[test]
    fn sql_messages_lose_short_escaped_and_truncated_secrets() {
        for (secret, message, expected) in [
            ("e", "expected: ), found: 'e'", "expected: ), found: '***'"),
            ("it's", "near \"'it''s'\"", "near \"'***'\""),
            ("a\\b", "near 'a\\\\b'", "near '***'"),
            ("an", "can't cast 'x1an' to an integer", "can't cast 'x1***' to *** integer"),
            ("Qx7", "unknown unit qx7", "unknown unit ***"),
            ("0123456789", "near ''012345' at line 1", "near ''***' at line 1"),
            ("鍵鍵鍵鍵鍵鍵", "near '鍵鍵鍵鍵鍵...", "near '***..."),
        ] {
            assert_eq!(create_redactor(secret).redact_sql_text(message), expected);
        }
    }

    #[test]
    fn only_generated_column_names_are_redacted() {
        let sql = Scalar { text: "SELECT x AS \"a 'a'\"".to_owned(), ..Scalar::default() };
        let redactor = create_redactor("a");

        assert_eq!(redactor.redact_column_name("hex(a || 'a')", &sql, true), "hex(a || '${env.K}')");
        for name in ["a", "sum(a)", "a 'a'"] {
            assert_eq!(redactor.redact_column_name(name, &sql, true), name);
        }
    }
}
