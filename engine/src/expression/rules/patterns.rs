//! DataFusion's functions of regular expressions and encodings, where they would lose text.

use std::mem::take;

use datafusion::common::Result;
use datafusion::functions::string::replace;
use datafusion::logical_expr::expr::BinaryExpr;
use datafusion::logical_expr::{Expr, Operator, lit};
use hakobu_sql::Error;

use super::constant_text;
use crate::expression::errors::external;

pub fn mend(expression: &mut Expr) -> Result<()> {
    use Operator::{RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
    match expression {
        Expr::BinaryExpr(BinaryExpr {
            op: RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch, right, ..
        }) => {
            keep_from_like(right);
        }
        Expr::ScalarFunction(call) => match (call.func.name(), &mut call.args[..]) {
            ("regexp_like", [_, pattern, ..]) => keep_from_like(pattern),
            ("regexp_match", [_, pattern, ..]) if constant_text(pattern).is_some_and(has_optional_group) => {
                return Err(external(Error::invalid(
                    "`regexp_match` leaves out a group that does not match, which moves the others. Write (a?) in place of (a)?, or (?:a)?",
                )));
            }
            ("regexp_replace", [_, _, with, ..]) => {
                *with = match constant_text(with) {
                    Some(text) => lit(replacement(text).map_err(external)?),
                    None => replace().call(vec![take(with), lit("$"), lit("$$")]),
                };
            }
            ("encode", [_, name]) if constant_text(name) == Some("base64") => *name = lit("base64pad"),
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

/// The optimizer turns a plain pattern into `LIKE`, where a backslash escapes, and `.*` into a test that is never null.
/// It leaves one with a group alone.
fn keep_from_like(pattern: &mut Expr) {
    if let Some(text) = constant_text(pattern).filter(|text| text.contains('\\') || *text == ".*") {
        *pattern = lit(format!("{text}()"));
    }
}

fn has_optional_group(pattern: &str) -> bool {
    regex::Regex::new(pattern).is_ok_and(|pattern| pattern.static_captures_len() != Some(pattern.captures_len()))
}

/// From SQL's spelling, with `\1` for a group, to the `regex` crate's.
fn replacement(text: &str) -> Result<String, Error> {
    let (mut written, mut rest) = (String::new(), text.chars().peekable());
    while let Some(next) = rest.next() {
        match (next, rest.peek().copied()) {
            ('$', Some('0'..='9' | '{')) => {
                return Err(Error::invalid(
                    "`$1` may mean a group or a dollar sign. In `regexp_replace` write \\1 for a group; in `replace_regex` a dollar sign is $$",
                ));
            }
            ('$', _) => written.push_str("$$"),
            ('\\', Some(escaped @ ('0'..='9' | '&' | '\\'))) => {
                rest.next();
                written += &match escaped {
                    // No group has this name. It keeps DataFusion from reading a digit that follows as a group.
                    '\\' => "\\${-}".to_owned(),
                    '&' => "${0}".to_owned(),
                    group => format!("${{{group}}}"),
                };
            }
            _ => written.push(next),
        }
    }
    Ok(written)
}
