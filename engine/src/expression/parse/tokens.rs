//! SQL text to tokens in which variables are values.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use hakobu_connectors::options::Part;
use hakobu_sql::{Error, Result};

use super::syntax;
use crate::pipeline::Scalar;

pub const IS_DISTINCT: &str = "IS DISTINCT FROM";
pub const IS_NOT_DISTINCT: &str = "IS NOT DISTINCT FROM";
/// Planning recurses on each operator of a chain such as `a OR b OR …`.
const MOST_OPERATORS: usize = 2000;

fn stand_in(index: usize) -> String {
    format!("hakobu_variable_{index}_")
}

/// Variables are put in after the text is split into tokens, so that none can become more than one value.
pub fn tokens(text: &Scalar) -> Result<Vec<Token>> {
    let (mut sql, mut values) = (String::new(), Vec::new());
    for part in text.parts() {
        match part {
            Part::Written(text) => sql.push_str(text),
            Part::Filled(value) => {
                sql.push_str(&stand_in(values.len()));
                values.push(value);
            }
        }
    }
    let fill = |text: &str| {
        let mut pieces = text.split("hakobu_variable_");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |filled, piece| {
            match piece
                .split_once('_')
                .and_then(|(index, rest)| Some((values.get(index.parse::<usize>().ok()?)?, rest)))
            {
                Some((value, rest)) => filled + value + rest,
                None => filled + "hakobu_variable_" + piece,
            }
        })
    };
    let has_variable = |token: &Token| !values.is_empty() && token.to_string().contains("hakobu_variable_");
    let with_values = |token: Token| match &token {
        _ if !has_variable(&token) => Ok(token),
        Token::SingleQuotedString(text) => Ok(Token::SingleQuotedString(fill(text))),
        Token::Word(word)
            if word.quote_style.is_some() || (0..values.len()).any(|index| word.value == stand_in(index)) =>
        {
            Ok(Token::SingleQuotedString(fill(&word.value)))
        }
        _ => Err(Error::invalid("in SQL a variable is one whole value, so it cannot be part of a name or a number")),
    };
    let tokens = Tokenizer::new(&GenericDialect, &sql).tokenize().map_err(|error| syntax(&error.message))?;
    let is_operator = |token: &&Token| match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        other => {
            !matches!(other, Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
        }
    };
    if tokens.iter().filter(is_operator).count() > MOST_OPERATORS {
        return Err(Error::invalid("this SQL is too long. Split it into several steps, or use IN with a list"));
    }
    let words = tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_)));
    words.map(with_values).try_fold(Vec::new(), |before, token| Ok(joined(before, token?)))
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// Makes one operator of `IS [NOT] DISTINCT FROM`. The parser would take all that follows for its right side, past any `AND`.
fn joined(mut tokens: Vec<Token>, next: Token) -> Vec<Token> {
    use Keyword::{DISTINCT, FROM, IS, NOT};
    tokens.push(next);
    for (words, operator) in [(&[IS, DISTINCT, FROM][..], IS_DISTINCT), (&[IS, NOT, DISTINCT, FROM], IS_NOT_DISTINCT)] {
        let start = tokens.len().saturating_sub(words.len());
        if tokens[start..].iter().map(keyword).eq(words.iter().copied()) {
            tokens.splice(start.., [Token::CustomBinaryOperator(operator.to_owned())]);
        }
    }
    tokens
}
