//! Letter case in a query. DataFusion tells `n` from `N`, so each name is given one spelling throughout.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Query, Select, SetExpr, Statement, TableAlias, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::tokenizer::Token;
use hakobu_sql::names;

use super::order::aliases;

/// A column's name gets the spelling of the data, and any other word the one that it first has. A struct's member keeps its own.
pub fn unify(tokens: &mut [Token], columns: &[&str]) {
    let (mut firsts, mut follows_period, mut has_members) = (HashMap::new(), false, false);
    for token in tokens.iter_mut().filter(|token| !matches!(token, Token::Whitespace(_))) {
        if let Token::Word(word) = token
            && !(follows_period && has_members)
        {
            let column = names::position(&word.value, columns.iter().copied());
            word.value = match column {
                Some(column) => columns[column].to_owned(),
                None => firsts.entry(word.value.to_lowercase()).or_insert_with(|| word.value.clone()).clone(),
            };
            has_members = column.is_some() || follows_period;
        }
        follows_period = *token == Token::Period;
    }
}

/// The names that a query gives to columns, as they were typed, from the innermost to those of its result.
#[derive(Default)]
pub struct Given {
    names: Vec<String>,
    /// Where the outermost query's start.
    outermost: usize,
}

impl Given {
    pub fn by(statement: &Statement) -> Self {
        let mut given = Self::default();
        let _ = statement.visit(&mut given);
        given
    }

    /// DataFusion forgets an alias that is the column's own name. So for a column that seems to be the input's, an inner alias
    /// counts if it has passed more than the outermost `SELECT`.
    pub fn spelling<'a>(&'a self, name: &'a str, selects_passed: Option<usize>) -> &'a str {
        let first = if selects_passed.is_some_and(|passed| passed <= 1) { self.outermost } else { 0 };
        self.names[first..]
            .iter()
            .rfind(|typed| typed.to_lowercase() == name.to_lowercase())
            .map_or(name, String::as_str)
    }

    fn add_listed(&mut self, table: &TableAlias) {
        self.names.extend(table.columns.iter().map(|column| column.name.value.clone()));
    }
}

/// The one that names the columns of a `UNION`.
fn first_select(body: &SetExpr) -> Option<&Select> {
    if let SetExpr::SetOperation { left, .. } = body { first_select(left) } else { body.as_select() }
}

impl Visitor for Given {
    type Break = ();

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        query.with.iter().flat_map(|with| &with.cte_tables).for_each(|table| self.add_listed(&table.alias));
        self.outermost = self.names.len();
        self.names.extend(first_select(&query.body).into_iter().flat_map(aliases).map(|(_, name)| name.value.clone()));
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } = table {
            self.add_listed(alias);
        }
        ControlFlow::Continue(())
    }
}
