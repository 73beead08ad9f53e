//! Splits a YAML value into literal text and `${name}` references.

pub const ENVIRONMENT_PREFIX: &str = "env.";

#[derive(Debug, PartialEq, Eq)]
pub enum Fragment<'a> {
    Text(&'a str),
    Variable(&'a str),
    /// `${env.NAME:-default}`. The name includes the `env.` prefix, and the default may contain references.
    WithDefault {
        name: &'a str,
        default: &'a str,
    },
    /// The `${name` of a reference that continues with neither `}` nor a valid default, as `${env.A:=b}` does.
    Malformed(&'a str),
}

/// Returns the fragments of `template` in order. `$${x}` is the text `${x}`, and `${1}` is no variable.
///
/// A malformed reference is literal text unless `is_variable` accepts its name, since it may be part of a shell script.
pub fn split_template<'a>(template: &'a str, is_variable: impl Fn(&str) -> bool) -> Vec<Fragment<'a>> {
    let mut fragments = Vec::new();
    let mut text_start = 0;
    for (offset, _) in template.match_indices("${") {
        if offset < text_start {
            continue;
        }
        let is_escaped = template[text_start..offset].ends_with('$');
        let Some((fragment, length)) = parse_reference(&template[offset..], is_escaped) else { continue };
        if matches!(fragment, Fragment::Malformed(name) if !name.starts_with(ENVIRONMENT_PREFIX) && !is_variable(name))
        {
            continue;
        }

        if is_escaped {
            fragments.push(Fragment::Text(&template[text_start..offset - 1]));
            text_start = offset;
            continue;
        }
        fragments.push(Fragment::Text(&template[text_start..offset]));
        let is_malformed = matches!(fragment, Fragment::Malformed(_));
        fragments.push(fragment);
        if is_malformed {
            return fragments;
        }
        text_start = offset + length;
    }
    fragments.push(Fragment::Text(&template[text_start..]));
    fragments
}

/// Parses the reference at the start of `text`, and returns it with its length in bytes.
fn parse_reference(text: &str, is_escaped: bool) -> Option<(Fragment<'_>, usize)> {
    let body = text.strip_prefix("${")?;
    let is_name_character = |character: char| character.is_alphanumeric() || matches!(character, '_' | '.' | '-');
    let (name, rest) = body.split_at(body.find(|character| !is_name_character(character)).unwrap_or(body.len()));
    if !name.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        return None;
    }
    if rest.starts_with('}') {
        return Some((Fragment::Variable(name), name.len() + "${}".len()));
    }

    // An escaped default is not scanned, which keeps the time linear in the length of the template.
    if !is_escaped
        && name.starts_with(ENVIRONMENT_PREFIX)
        && let Some(rest) = rest.strip_prefix(":-")
        && let Some(end) = find_closing_brace(rest)
    {
        return Some((Fragment::WithDefault { name, default: &rest[..end] }, name.len() + end + "${:-}".len()));
    }
    Some((Fragment::Malformed(name), 0))
}

/// Returns the offset of the first `}` that closes no `{` of `text`.
fn find_closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 0 => return Some(offset),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}
