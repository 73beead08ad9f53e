//! The session's time zone, in which the server evaluates the user's SQL and converts `TIMESTAMP` values.
//!
//! The session has the current offset of the pipeline's zone, so `TIMESTAMP` values convert exactly in both directions.
//! With daylight saving time that offset is wrong for half of the year, so the time literals in the user's SQL are
//! rewritten. SQL for which that is not enough needs the zone by name, which a server knows only from its zone tables.

use std::collections::HashMap;

use hakobu_sql::time::{DAY, Instant, Zone, read_spelled};
use hakobu_sql::{Error, Reason, Result};

use super::tokenizer::{Token, tokenize};
use crate::database::dialect::Quoting;

/// Offset changes from 2000 to 2038 count, which is where `TIMESTAMP` values lie in practice.
const TIMESTAMP_RANGE: std::ops::Range<i64> = 946_684_800..2_147_483_647;
const AMBIGUOUS_TIMESTAMP: &str = "is in the hour that repeats when daylight saving time ends, and MySQL sent it with no \
    offset; select UNIX_TIMESTAMP(column) in `query`, or use TIMESTAMP columns only in comparisons with literals";
const COMPARISON_OPERATORS: [&str; 8] = ["=", "<", ">", "<=", ">=", "<>", "!=", "<=>"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionZone {
    /// Seconds east of UTC.
    Offset(i32),
    /// The pipeline's zone, by name. A `TIMESTAMP` in local time is then ambiguous in the repeated hour.
    Named,
}

impl SessionZone {
    /// Converts the `local_seconds` that the server sent for a `TIMESTAMP` to UTC. `zone` is the pipeline's.
    pub fn convert_to_utc(self, local_seconds: i64, zone: &Zone) -> Result<i64, Reason> {
        if let Self::Offset(offset) = self {
            return Ok(local_seconds - i64::from(offset));
        }

        let first_offset = zone.offset_of_local(local_seconds);
        let later_offset = zone.offset_at(local_seconds + DAY);
        if later_offset != first_offset && zone.offset_at(local_seconds - i64::from(later_offset)) == later_offset {
            return Err(AMBIGUOUS_TIMESTAMP.into());
        }
        Ok(local_seconds - i64::from(first_offset))
    }
}

pub fn has_offset_changes(zone: &Zone) -> bool {
    let first_offset = zone.offset_at(TIMESTAMP_RANGE.start);
    TIMESTAMP_RANGE.step_by(7 * DAY as usize).any(|seconds| zone.offset_at(seconds) != first_offset)
}

pub fn get_current_offset(zone: &Zone) -> i32 {
    zone.offset_at(Instant::now().seconds)
}

/// Formats `offset`, in seconds, as `+09:00`.
pub fn format_offset(offset: i32) -> String {
    let sign = if offset < 0 { '-' } else { '+' };
    format!("{sign}{:02}:{:02}", offset.abs() / 3600, offset.abs() / 60 % 60)
}

/// For each lowercase name of a `TIMESTAMP` column that a query may use, whether every column of that name is one.
pub type TimestampColumns = HashMap<String, bool>;

/// Makes `query` return in a session at `utc_offset` what it would return in `zone`, or fails.
///
/// A literal that is compared with a `TIMESTAMP` column is replaced by its instant. Selecting such a column, ordering
/// by it, testing it for null and comparing it with `NOW()` need no change. Any other use depends on the zone's rules.
pub fn resolve_time_literals(
    query: &str,
    quoting: Quoting,
    columns: &TimestampColumns,
    zone: &Zone,
    utc_offset: i32,
) -> Result<String> {
    let tokens = tokenize(query, quoting);
    let analyzer = Analyzer { tokens: &tokens, columns };

    let mut resolved = String::new();
    let mut copied_length = 0;
    for (index, token) in tokens.iter().enumerate() {
        let unsupported = || create_missing_zone_error(&token.text, zone);
        if analyzer.is_zone_dependent_function(index) {
            return Err(unsupported());
        }
        if !analyzer.is_timestamp_column(index) {
            continue;
        }

        for literal in analyzer.find_compared_literals(index).ok_or_else(unsupported)? {
            let reading = read_spelled(&literal.text, zone).ok().flatten().ok_or_else(unsupported)?;
            let instant = reading.instant(zone);
            let local_seconds = instant.seconds + i64::from(utc_offset);
            resolved.push_str(&query[copied_length..literal.span.start]);
            resolved.push_str(&format!(
                " (CAST('1970-01-01' AS DATETIME(6)) + INTERVAL {local_seconds} SECOND + INTERVAL {} MICROSECOND) ",
                instant.nanos / 1000
            ));
            copied_length = literal.span.end;
        }
    }
    Ok(resolved + &query[copied_length..])
}

fn create_missing_zone_error(name: &str, zone: &Zone) -> Error {
    Error::failed(format!(
        "the SQL's use of `{name}` depends on the time zone {}, which the server does not know. Load its zone tables \
         with `mysql_tzinfo_to_sql /usr/share/zoneinfo | mysql mysql`, or set `timezone` to UTC or an offset. \
         A comparison such as `column >= '2026-03-09'` works without them",
        zone.name()
    ))
}

struct Analyzer<'a> {
    tokens: &'a [Token],
    columns: &'a TimestampColumns,
}

impl<'a> Analyzer<'a> {
    /// Whether the token at `index` is one of these lowercase keywords or symbols.
    fn is_one_of(&self, index: usize, keywords: &[&str]) -> bool {
        self.tokens.get(index).is_some_and(|token| keywords.iter().any(|keyword| token.is_keyword(keyword)))
    }

    fn is_timestamp_column(&self, index: usize) -> bool {
        let is_other_name = self.is_one_of(index + 1, &["(", "."]) || self.is_one_of(index.wrapping_sub(1), &["as"]);
        self.tokens.get(index).is_some_and(|token| token.is_name() && self.columns.contains_key(&token.text))
            && !is_other_name
    }

    /// Returns the index of the last part of the qualified name that starts at `index`.
    fn skip_qualifiers(&self, mut index: usize) -> usize {
        while self.is_one_of(index + 1, &["."]) {
            index += 2;
        }
        index
    }

    fn is_zone_dependent_function(&self, index: usize) -> bool {
        let has_arguments = self.is_one_of(index + 1, &["("]) && !self.is_one_of(index + 2, &[")"]);
        let takes_timestamp = self.is_timestamp_column(self.skip_qualifiers(index + 2));
        self.is_one_of(index, &["from_unixtime"])
            || self.is_one_of(index, &["unix_timestamp"]) && has_arguments && !takes_timestamp
    }

    /// Returns the string literal at `index`, unless the expression goes on after it.
    fn get_operand_literal(&self, index: usize) -> Option<&'a Token> {
        let continues =
            self.is_one_of(index + 1, &["+", "-"]) || self.tokens.get(index + 1).is_some_and(Token::is_string);
        self.tokens.get(index).filter(|token| token.is_string() && !continues)
    }

    /// Returns the literals that the `TIMESTAMP` column at `index` is compared with, or `None` if its use is unsupported.
    fn find_compared_literals(&self, index: usize) -> Option<Vec<&'a Token>> {
        let mut previous = index.wrapping_sub(1);
        let mut next = index + 1;
        while self.is_one_of(previous, &["."]) {
            previous = previous.wrapping_sub(2);
        }
        if self.is_one_of(previous, &["("]) && self.is_one_of(next, &[")"]) {
            let function = previous.wrapping_sub(1);
            if self.is_one_of(function, &["count", "unix_timestamp"]) {
                return Some(Vec::new());
            }
            if self.is_one_of(function, &["min", "max"]) {
                previous = function.wrapping_sub(1);
                next += 1;
            }
        }

        let is_list_item = self.is_one_of(previous, &["select", "distinct", "by", ","])
            && (next == self.tokens.len()
                || self.is_one_of(next, &[",", "from", "as", "asc", "desc", "limit", "order", "having"]));
        // Through an alias, an outer query or HAVING could use the column under another name.
        let is_aliased_for_having =
            self.is_one_of(next, &["as"]) && self.tokens.iter().any(|token| token.is_keyword("having"));
        let is_outermost = self.tokens.get(next).is_none_or(|token| token.depth == 0) && !is_aliased_for_having;
        let is_right_operand =
            self.is_one_of(previous, &COMPARISON_OPERATORS) && self.is_timestamp_column(previous.wrapping_sub(1));
        let is_sort_key = self.is_one_of(previous, &["by"]) && self.is_one_of(next, &["asc", "desc", ")"]);
        if is_list_item && is_outermost || is_sort_key || is_right_operand || self.is_one_of(next, &["is"]) {
            return Some(Vec::new());
        }

        let is_comparison = self.is_one_of(next, &COMPARISON_OPERATORS);
        let is_instant = self.is_one_of(next + 1, &["now", "current_timestamp"])
            || self.is_timestamp_column(self.skip_qualifiers(next + 1));
        if is_comparison && is_instant {
            return Some(Vec::new());
        }

        // The literal of a `DATETIME` column with the same name must stay as it is.
        if self.columns.get(&self.tokens[index].text) != Some(&true) {
            return None;
        }
        if is_comparison {
            return Some(vec![self.get_operand_literal(next + 1)?]);
        }
        if self.is_one_of(next, &["between"]) && self.is_one_of(next + 2, &["and"]) {
            return Some(vec![self.get_operand_literal(next + 1)?, self.get_operand_literal(next + 3)?]);
        }
        None
    }
}
