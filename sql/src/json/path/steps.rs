//! Paths that also take every item of an array, or count from its end. The query library would first build the whole value.

use super::Segment;
use crate::json::scan::Scanner;
use crate::text::{Padded, Span};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Plain(Segment),
    FromEnd(usize),
    Every,
}

/// `.name`, `['name']`, `[3]`, `[-1]` and `[*]`. Names may hold `-` and start with a digit, as TROCCO's do.
pub fn parse(mut rest: &str) -> Option<Vec<Step>> {
    let (mut steps, key) = (Vec::new(), |name: &str| Step::Plain(Segment::Key(name.to_owned())));
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('.') {
            let in_name = |character: char| {
                character.is_ascii_alphanumeric() || matches!(character, '_' | '-') || !character.is_ascii()
            };
            let (name, after) = after.split_at(after.find(|character| !in_name(character)).unwrap_or(after.len()));
            steps.push(key(Some(name).filter(|name| !name.is_empty())?));
            rest = after;
            continue;
        }
        let (inside, after) = rest.strip_prefix('[')?.split_once(']')?;
        let quoted = ['\'', '"'].into_iter().find_map(|quote| inside.strip_prefix(quote)?.strip_suffix(quote));
        steps.push(match (quoted, inside.strip_prefix('-')) {
            (Some(name), _) if name.contains(['\'', '"', '\\']) => return None,
            (Some(name), _) => key(name),
            (None, Some(count)) => Step::FromEnd(count.parse().ok()?),
            _ if inside == "*" => Step::Every,
            _ => Step::Plain(Segment::Index(inside.parse().ok()?)),
        });
        rest = after;
    }
    Some(steps)
}

/// Adds what `steps` select in the value at `start` of valid JSON. `None` where they take every member of an object,
/// since the library knows what becomes of repeated keys there.
pub fn select(json: Padded, start: usize, steps: &[Step], found: &mut Vec<Span>) -> Option<()> {
    let mut scanner = Scanner::starting_at(json, start);
    let Some((step, rest)) = steps.split_first() else { return scanner.skip().map(|value| found.push(value)) };
    let closing = match (scanner.peek()?, step) {
        (b'{', Step::Every) => return None,
        (b'{', Step::Plain(Segment::Key(_))) => b'}',
        (b'[', Step::Plain(Segment::Index(_)) | Step::FromEnd(_) | Step::Every) => b']',
        _ => return Some(()),
    };
    let (mut index, mut chosen, mut items, mut room) = (0, None, Vec::new(), Vec::new());
    while scanner.goes_on(index == 0, closing)? {
        let is_chosen = match step {
            Step::Plain(Segment::Key(name)) => scanner.key(&mut room)?.bytes() == name.as_bytes(),
            Step::Plain(Segment::Index(wanted)) => index == *wanted,
            Step::FromEnd(_) | Step::Every => false,
        };
        let value = scanner.skip()?.start as usize;
        match step {
            Step::Every => select(json, value, rest, found)?,
            Step::FromEnd(_) => items.push(value),
            Step::Plain(_) => chosen = is_chosen.then_some(value).or(chosen),
        }
        index += 1;
    }
    if let Step::FromEnd(count) = step {
        chosen = index.checked_sub(*count).and_then(|index| items.get(index)).copied();
    }
    chosen.map_or(Some(()), |value| select(json, value, rest, found))
}
