//! Java's patterns and replacements, in hakobu's syntax.

use hakobu_engine::sql::text::pattern::{Anchors, Pattern};

/// In Java these classes hold only ASCII.
const CLASSES: [(char, &str); 4] = [
    ('d', "0-9"),
    ('w', "A-Za-z0-9_"),
    ('s', r" \t\n\x0B\f\r"),
    ('h', r" \t\xA0\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}"),
];
const POSIX: [&str; 12] =
    ["Lower", "Upper", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit", "Space"];

/// `None` if the result is not a pattern that hakobu can run.
pub fn pattern(java: &str) -> Option<String> {
    let (mut ours, mut rest) = (String::new(), java);
    while let Some((before, after)) = rest.split_once('\\') {
        ours.push_str(before);
        let letter = after.chars().next()?;
        rest = &after[letter.len_utf8()..];
        let posix = POSIX
            .iter()
            .find_map(|name| Some((name, rest.strip_prefix(&format!("{{{name}}}"))?)))
            .filter(|_| matches!(letter, 'p' | 'P'));
        let not = if letter.is_uppercase() { "^" } else { "" };
        // A class may stand inside another, so these need not know whether they do.
        if let Some((_, class)) = CLASSES.iter().find(|(own, _)| *own == letter.to_ascii_lowercase()) {
            ours.push_str(&format!("[{not}{class}]"));
        } else if let Some((name, after)) = posix {
            ours.push_str(&format!("[[:{not}{}:]]", name.to_lowercase()));
            rest = after;
        } else if letter == 'Q' {
            let quoted;
            (quoted, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
            ours.extend(quoted.chars().map(|character| {
                if character.is_ascii_punctuation() {
                    format!("\\x{:02X}", u32::from(character))
                } else {
                    character.to_string()
                }
            }));
        } else if matches!(letter, '<' | '>') || !letter.is_ascii() {
            ours.push(letter);
        } else {
            ours.extend(['\\', letter]);
        }
    }
    ours.push_str(rest);
    Pattern::new(&ours, Anchors::EachLine).is_ok().then_some(ours)
}

/// In Java a backslash makes the next character plain.
pub fn replacement(java: &str) -> String {
    let (mut ours, mut characters) = (String::new(), java.chars());
    while let Some(character) = characters.next() {
        match (character, if character == '\\' { characters.next() } else { None }) {
            (_, Some('$')) => ours.push_str("$$"),
            (_, Some(plain)) | (plain, None) => ours.push(plain),
        }
    }
    ours
}
