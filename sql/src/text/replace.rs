//! Replacing every match of a pattern.

use super::PaddedBytes;
use super::pattern::{Anchors, Pattern};
use crate::{Error, Kernel, Result, Type};

enum Part {
    Text(PaddedBytes),
    Group(usize),
}

/// The pieces of `with` that are marked true may hold `$1`, `${1}`, `${name}` and `$$`. The others are plain text.
pub fn replace(pattern: &str, with: &[(&str, bool)]) -> Result<Kernel> {
    let pattern = Pattern::new(pattern, Anchors::EachLine)?;
    let mut parts = Vec::new();
    for (text, has_groups) in with {
        parts.extend(if *has_groups {
            parse_replacement(text, &pattern.group_names())?
        } else {
            vec![Part::Text(text.as_bytes().into())]
        });
    }
    parts.retain(|part| !matches!(part, Part::Text(text) if text.get().bytes().is_empty()));
    let uses_groups = parts.iter().any(|part| matches!(part, Part::Group(1..)));
    Ok(Kernel::on_each_text(Type::String, move |input| {
        pattern.rewrite_all(
            input,
            uses_groups,
            #[inline(always)]
            |text, whole, groups, out| {
                for part in &parts {
                    match part {
                        Part::Text(literal) => literal.get().append_to(out),
                        Part::Group(0) => text.part(whole.clone()).append_to(out),
                        Part::Group(group) => text.part(groups(*group).unwrap_or_default()).append_to(out),
                    }
                }
            },
        )
    }))
}

fn parse_replacement(with: &str, groups: &[Option<&str>]) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut rest = with;
    while let Some((before, after)) = rest.split_once('$') {
        parts.push(Part::Text(before.as_bytes().into()));
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let reference = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}'),
            None => (digits > 0).then(|| after.split_at(digits)),
        };
        let Some((name, after)) = reference else {
            parts.push(Part::Text(b"$"[..].into()));
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let numbered = name.parse().ok().filter(|group| *group < groups.len());
        let group = numbered.or_else(|| groups.iter().position(|group| *group == Some(name))).ok_or_else(|| {
            Error::invalid(format!(
                "`with` uses group {name}, which the pattern does not have. For a dollar sign write `$$`"
            ))
            .about("with")
        })?;
        parts.push(Part::Group(group));
        rest = after;
    }
    parts.push(Part::Text(rest.as_bytes().into()));
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{AsArray, StringViewArray};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::apply;
    use crate::text::mask::Mask;

    #[test]
    fn runaway_backtracking_is_a_fault() {
        let kernel = replace(r"^(a|aa)+\1(?!b)$", &[]).unwrap();
        assert!(apply(&kernel, &format!("{}!", "a".repeat(80))).unwrap_err().contains("too many steps"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, ..crate::testing::seeded() })]

        #[test]
        fn every_engine_agrees_with_the_regex_crate(
            runs in prop::collection::vec(r"(a|あ|\[-\\s\]|\\d|\[\^a\]|\[a1\]|\.|\(a\|1\))(|\+|\*|\?|\+\?|\*\?|\{2\}|\{2,3\}|\{2,\})", 1..4),
            frame in r"\^?(<>|\(<\)>|<\(>\))\$?",
            text in "[aあ1１ \n-]{0,12}|[a1 \n-]{0,36}|[a1-]{55,70}|a{60,64}",
            with in "(|x|<\\$0>|<\\$1>)",
        ) {
            let pattern = frame.replace('<', &runs[0]).replace('>', &runs[1..].concat());
            let with = if pattern.contains('(') { with } else { with.replace('1', "0") };
            let lines = regex::RegexBuilder::new(&pattern).multi_line(true).build().unwrap();
            let replaced = apply(&replace(&pattern, &[(&with, true)]).unwrap(), &text).unwrap().unwrap();
            prop_assert_eq!(replaced, lines.replace_all(&text, &with));

            let whole = regex::Regex::new(&pattern).unwrap();
            let test = Pattern::new(&pattern, Anchors::WholeValue).unwrap().into_test();
            let flags = test.apply(&(Arc::new(StringViewArray::from(vec![text.as_str()])) as _)).unwrap().values;
            prop_assert_eq!(flags.as_boolean().value(0), whole.is_match(&text));
            let masked = apply(&Mask::regex(&pattern).unwrap(), &text).unwrap().unwrap();
            prop_assert_eq!(masked, whole.replace_all(&text, |found: &regex::Captures| if found[0].is_empty() { "" } else { "*" }));
        }
    }
}
