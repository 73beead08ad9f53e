//! SQL text to a syntax tree in which variables are values and column names are spelled as the data has them.

mod clauses;
mod expressions;
mod nesting;
mod order;
mod recursion;
mod spelling;
mod tokens;
mod tuples;
mod using;
mod windows;

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Statement, VisitMut, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use hakobu_sql::{Error, Result, names};
use indexmap::IndexSet;

use self::spelling::Given;
use self::tokens::tokens;
use crate::pipeline::Scalar;

fn syntax(what: &str) -> Error {
    Error::invalid(format!(
        "this is not valid SQL: {}. Text goes in 'single quotes', and a name with spaces or symbols in \"double quotes\"",
        what.replace("EOF", "the end")
    ))
}

fn parser_error(error: ParserError) -> Error {
    match error {
        ParserError::TokenizerError(what) | ParserError::ParserError(what) => syntax(&what),
        ParserError::RecursionLimitExceeded => Error::invalid("this SQL is nested too deep"),
    }
}

/// Also gives the positions in `columns` of those that it names.
pub fn expression(text: &Scalar, columns: &[&str]) -> Result<(Expr, Vec<usize>)> {
    let mut parser = Parser::new(&GenericDialect).with_tokens(tokens(text)?);
    let mut expression = parser.parse_expr().map_err(parser_error)?;
    if parser.peek_token().token != Token::EOF {
        return Err(syntax(&format!("the expression ends before {}", parser.peek_token().token)));
    }
    nesting::check_nesting(&expression)?;
    let used = respell(&mut expression, columns);
    clauses::mend(&mut expression, &[])?;
    Ok((expression, used))
}

pub fn query(text: &Scalar, columns: &[&str]) -> Result<(Statement, Given)> {
    let typed = tokens(text)?;
    let mut unified = typed.clone();
    spelling::unify(&mut unified, columns);
    let given = if unified == typed { Given::default() } else { Given::by(&one_query(typed)?) };
    let mut statement = one_query(unified)?;
    nesting::check_nesting(&statement)?;
    respell(&mut statement, columns);
    clauses::mend(&mut statement, columns)?;
    Ok((statement, given))
}

fn one_query(tokens: Vec<Token>) -> Result<Statement> {
    let mut statements = Parser::new(&GenericDialect).with_tokens(tokens).parse_statements().map_err(parser_error)?;
    match (statements.pop(), statements.pop()) {
        (Some(statement @ Statement::Query(_)), None) => Ok(statement),
        _ => Err(Error::invalid("this must be one query, such as SELECT … FROM input")),
    }
}

/// Gives each name the spelling of the column that it means. Names that mean none are left for planning to refuse.
fn respell(tree: &mut impl VisitMut, columns: &[&str]) -> Vec<usize> {
    let mut used = IndexSet::new();
    let mut exact = |name: &str| {
        let position = names::position(name, columns.iter().copied())?;
        used.insert(position);
        Some(Ident::with_quote('"', columns[position]))
    };
    let _ = visit_expressions_mut(tree, |expression| {
        match expression {
            Expr::Identifier(name) => *name = exact(&name.value).unwrap_or_else(|| name.clone()),
            // A column may have dots in its name; else this is a table's column or a struct's member.
            Expr::CompoundIdentifier(path) => {
                match exact(&path.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")) {
                    Some(whole) => *expression = Expr::Identifier(whole),
                    None => {
                        let column = usize::from(path.first().and_then(|first| exact(&first.value)).is_none());
                        if let Some(part) = path.get_mut(column) {
                            *part = exact(&part.value).unwrap_or_else(|| part.clone());
                        }
                    }
                }
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    used.into_iter().collect()
}
