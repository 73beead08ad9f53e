//! kintone's query language, ordered by `$id` only.

use std::cmp::Ordering;

use serde_json::{Map, Value};

type Test = Box<dyn Fn(&Value) -> bool>;

pub struct Query {
    pub holds: Test,
    pub ascends: bool,
    pub limit: usize,
}

struct Parser<'a> {
    rest: &'a str,
    fields: &'a Map<String, Value>,
}

impl Query {
    pub fn parse(text: &str, fields: &Map<String, Value>) -> Option<Self> {
        let mut parser = Parser { rest: text.trim(), fields };
        let holds = if ["order", "limit"].iter().any(|word| parser.rest.starts_with(word)) || parser.rest.is_empty() {
            Box::new(|_: &Value| true)
        } else {
            parser.any()?
        };
        let ascends = parser.eat("order by $id") && (parser.eat("asc") || !parser.eat("desc"));
        let limit = if parser.eat("limit") { parser.value()?.parse().ok().filter(|limit| *limit <= 500)? } else { 100 };
        parser.rest.is_empty().then_some(Self { holds, ascends, limit })
    }
}

impl Parser<'_> {
    fn eat(&mut self, word: &str) -> bool {
        self.rest.strip_prefix(word).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    /// A bare word or a quoted text.
    fn value(&mut self) -> Option<String> {
        let mut text = String::new();
        if let Some(quoted) = self.rest.strip_prefix('"') {
            let mut characters = quoted.chars();
            while let Some(character) = Some(characters.next()?).filter(|character| *character != '"') {
                text.push(match character {
                    '\t' | '\n' | '\r' => return None,
                    '\\' => match characters.next()? {
                        't' => '\t',
                        escaped @ ('\\' | '"') => escaped,
                        _ => return None,
                    },
                    other => other,
                });
            }
            self.rest = characters.as_str();
        } else {
            text.push_str(self.rest.split(|character| " =<>!(),\"".contains(character)).next()?);
            self.rest = &self.rest[text.len()..];
        }
        self.rest = self.rest.trim_start();
        Some(text)
    }

    fn any(&mut self) -> Option<Test> {
        let mut choices = vec![vec![self.term()?]];
        loop {
            if self.eat("or ") {
                choices.push(Vec::new());
            } else if !self.eat("and ") {
                return Some(Box::new(move |record| choices.iter().any(|terms| terms.iter().all(|term| term(record)))));
            }
            choices.last_mut()?.push(self.term()?);
        }
    }

    fn term(&mut self) -> Option<Test> {
        if self.eat("(") {
            return self.any().filter(|_| self.eat(")"));
        }
        let code = self.value()?;
        let is_number = matches!(self.fields.get(&code)?["type"].as_str()?, "NUMBER" | "RECORD_NUMBER" | "__ID__");
        let compare = move |record: &Value, code: &str, value: &str| {
            let (own, number) =
                (record[code].as_str().unwrap_or_default(), |text: &str| text.parse().unwrap_or(f64::MIN));
            if is_number { number(own).total_cmp(&number(value)) } else { own.cmp(value) }
        };
        let is_negated = self.eat("not ");
        if self.eat("like") {
            let part = self.value()?;
            return Some(Box::new(move |record| {
                record[&code].as_str().is_some_and(|own| own.contains(&part)) != is_negated
            }));
        }
        if self.eat("in") && self.eat("(") {
            let mut values = vec![self.value()?];
            while self.eat(",") {
                values.push(self.value()?);
            }
            return self.eat(")").then(|| {
                Box::new(move |record: &Value| {
                    values.iter().any(|value| compare(record, &code, value).is_eq()) != is_negated
                }) as Test
            });
        }
        let signs = [
            (">=", Ordering::is_ge as fn(Ordering) -> bool),
            ("<=", Ordering::is_le),
            ("!=", Ordering::is_ne),
            ("=", Ordering::is_eq),
            (">", Ordering::is_gt),
            ("<", Ordering::is_lt),
        ];
        let ((_, holds), value) = (signs.into_iter().find(|(sign, _)| self.eat(sign))?, self.value()?);
        Some(Box::new(move |record| holds(compare(record, &code, &value))))
    }
}
