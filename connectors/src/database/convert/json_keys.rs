//! Duplicate keys in a JSON object, of which PostgreSQL's `jsonb` and MySQL's `JSON` keep only one.

use std::borrow::Cow;

use hakobu_sql::Reason;
use hakobu_sql::json::string_tracker;

/// Fails if an object at any depth of the valid JSON text `json` has a key twice.
pub fn check_unique_keys(json: &str) -> Result<(), Reason> {
    let mut track_string = string_tracker();
    let mut is_in_string = false;
    let mut string_start = 0;

    // The keys of all open objects, and the index of each object's first key.
    let mut keys: Vec<Cow<str>> = Vec::new();
    let mut object_starts = Vec::new();

    for (index, byte) in json.bytes().enumerate() {
        let was_in_string = std::mem::replace(&mut is_in_string, track_string(byte.into()));
        match byte {
            _ if was_in_string => {}
            b'"' => string_start = index,
            b':' => keys.push(decode_key(json[string_start..index].trim_end())),
            b'{' => object_starts.push(keys.len()),
            b'}' => {
                let start = object_starts.pop().unwrap_or_default();
                keys[start..].sort_unstable();
                if keys[start..].windows(2).any(|pair| pair[0] == pair[1]) {
                    return Err(
                        "an object has a key twice, and the column would keep only one; use a text column".into()
                    );
                }
                keys.truncate(start);
            }
            _ => {}
        }
    }
    Ok(())
}

fn decode_key(quoted: &str) -> Cow<'_, str> {
    if !quoted.contains('\\') {
        return quoted.trim_matches('"').into();
    }
    serde_json::from_str::<String>(quoted).map_or(quoted.into(), Cow::Owned)
}
