//! Paths of plain names and indices, which are all found in one pass over the text.

use std::collections::BTreeMap;

use super::Segment;
use crate::json::scan::{Key, Scanned, Scanner};
use crate::text::{Padded, Span};

/// So many keys are quicker to try in turn than the next one is to read.
const KEYS_TRIED: usize = 4;

/// Plain paths, merged where they start alike.
#[derive(Debug, Default)]
pub struct Tree {
    keys: Vec<(Key, Tree)>,
    items: BTreeMap<usize, Tree>,
    /// The paths that end here.
    ending: Vec<usize>,
    /// The paths that go deeper.
    passing: Vec<usize>,
}

impl Tree {
    pub fn insert(&mut self, segments: &[Segment], path: usize) {
        let Some((first, rest)) = segments.split_first() else { return self.ending.push(path) };
        self.passing.push(path);
        let child = match first {
            Segment::Index(index) => self.items.entry(*index).or_default(),
            Segment::Key(key) => {
                let known = self.keys.iter().rposition(|(known, _)| known.is(key.as_bytes().into()));
                let position = known.unwrap_or_else(|| {
                    self.keys.push((Key::new(key.as_bytes()), Self::default()));
                    self.keys.len() - 1
                });
                &mut self.keys[position].1
            }
        };
        child.insert(rest, path);
    }

    pub fn enters_arrays(&self) -> bool {
        !self.items.is_empty() || self.keys.iter().any(|(_, child)| child.enters_arrays())
    }

    /// Notes where each path's value is. An empty span means that it is missing.
    #[inline(always)]
    fn walk(&self, scanner: &mut Scanner, found: &mut [Span]) -> Option<()> {
        let span = if self.passing.is_empty() { scanner.skip()? } else { self.walk_inside(*scanner, found)? };
        scanner.go_past(span);
        self.ending.iter().for_each(|path| found[*path] = span);
        Some(())
    }

    fn walk_inside(&self, at_start: Scanner, found: &mut [Span]) -> Option<Span> {
        // A copy of its own stays in registers.
        let scanner = &mut { at_start };
        // Of duplicate keys the last wins, so what an earlier one gave is forgotten.
        self.passing.iter().for_each(|path| found[*path] = Span::default());
        let (first_byte, start) = (scanner.peek()?, scanner.position());
        let closing = match first_byte {
            b'{' => b'}',
            b'[' => b']',
            _ => return scanner.skip(),
        };
        let (mut index, mut room) = (0, Vec::new());
        while scanner.goes_on(index == 0, closing)? {
            let child = if first_byte == b'{' {
                let mut found = self.keys.iter().take(KEYS_TRIED).find(|(known, _)| scanner.pass_key(known));
                if found.is_none() {
                    let key = scanner.key(&mut room)?;
                    found = self.keys.iter().find(|(known, _)| known.is(key));
                }
                found.map(|(_, child)| child)
            } else {
                self.items.get(&index)
            };
            child.unwrap_or(&NOTHING).walk(scanner, found)?;
            index += 1;
        }
        Some(Span::new(start, scanner.position()))
    }

    #[inline]
    pub fn find(&self, json: Padded, found: &mut [Span]) -> Scanned<()> {
        Scanner::whole(json, |scanner| self.walk(scanner, found))
    }
}

static NOTHING: Tree = Tree { keys: Vec::new(), items: BTreeMap::new(), ending: Vec::new(), passing: Vec::new() };
