//! Splits MySQL's SQL into tokens, just far enough to find column names and string literals.

use std::ops::Range;

use crate::database::dialect::{Dialect, Quoting, SegmentType};

#[derive(Clone, Copy, PartialEq, Eq)]
enum TokenType {
    Word,
    QuotedName,
    String,
    Symbol,
}

pub struct Token {
    token_type: TokenType,
    /// Without quotes, and in lowercase unless it is a string.
    pub text: String,
    /// Its bytes in the query.
    pub span: Range<usize>,
    /// The number of parentheses that are open before it.
    pub depth: usize,
}

impl Token {
    pub fn is_keyword(&self, keyword: &str) -> bool {
        matches!(self.token_type, TokenType::Word | TokenType::Symbol) && self.text == keyword
    }

    pub fn is_name(&self) -> bool {
        matches!(self.token_type, TokenType::Word | TokenType::QuotedName)
    }

    pub fn is_string(&self) -> bool {
        self.token_type == TokenType::String
    }
}

/// Returns the tokens of `query`, without its comments.
pub fn tokenize(query: &str, quoting: Quoting) -> Vec<Token> {
    let is_word_character = |character: char| character.is_alphanumeric() || matches!(character, '_' | '$');
    let is_operator_character = |character: char| matches!(character, '<' | '>' | '=' | '!');

    let mut tokens = Vec::new();
    let mut depth = 0usize;
    let mut offset = 0;
    while let Some(first) = query[offset..].chars().next() {
        let remainder = &query[offset..];
        let measure_run =
            |belongs: &dyn Fn(char) -> bool| remainder.find(|next| !belongs(next)).unwrap_or(remainder.len());

        let (token_type, length) = match Dialect::MySql.measure_segment(remainder, quoting) {
            Some((SegmentType::Comment, length)) => (None, length),
            Some((SegmentType::Name, length)) => (Some(TokenType::QuotedName), length),
            Some((SegmentType::String, length)) => (Some(TokenType::String), length),
            None if first.is_whitespace() => (None, first.len_utf8()),
            None if is_word_character(first) => (Some(TokenType::Word), measure_run(&is_word_character)),
            None if is_operator_character(first) => (Some(TokenType::Symbol), measure_run(&is_operator_character)),
            None => (Some(TokenType::Symbol), first.len_utf8()),
        };

        if let Some(token_type) = token_type {
            let source = &remainder[..length];
            let text = match token_type {
                TokenType::String => source.trim_matches(first).to_owned(),
                TokenType::QuotedName => source.trim_matches([first, ']']).to_lowercase(),
                TokenType::Word | TokenType::Symbol => source.to_lowercase(),
            };
            tokens.push(Token { token_type, text, span: offset..offset + length, depth });
        }
        match first {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        offset += length;
    }
    tokens
}
