//! Lists a bucket whose keys are not all valid paths.
//!
//! `object_store` fails a whole page if one key has `//`, a `.` or `..` segment, or a control character.

use hakobu_sql::Result;
use object_store::ObjectMeta;
use object_store::list::PaginatedListOptions;
use object_store::path::Error::{BadSegment, EmptySegment};

use crate::file::storage::Bucket;
use crate::network;

const MAX_PAGE_SIZE: usize = 1000;

#[derive(Default)]
pub struct ObjectListing {
    pub objects: Vec<ObjectMeta>,
    /// The subdirectories, each with a trailing slash, if the listing is not recursive.
    pub directories: Vec<String>,
    /// The keys that cannot be read because they are not valid paths.
    pub invalid_keys: Vec<String>,
}

/// Lists the objects in `directory`, and those in its subdirectories if `is_recursive`.
pub fn list_objects(bucket: &Bucket, directory: &str, is_recursive: bool) -> Result<ObjectListing> {
    let directory = bucket.path(directory)?;
    let prefix = (!directory.as_ref().is_empty()).then(|| format!("{directory}/"));
    let mut options = PaginatedListOptions { delimiter: (!is_recursive).then_some("/".into()), ..Default::default() };
    let mut listing = ObjectListing::default();

    loop {
        let request = bucket.store.list_paginated(prefix.as_deref(), options.clone());
        let error = match network::wait(&bucket.context, request)? {
            Ok(page) => {
                listing.objects.extend(page.result.objects);
                listing.directories.extend(page.result.common_prefixes.iter().map(|prefix| format!("{prefix}/")));
                if page.page_token.as_deref().is_none_or(str::is_empty) {
                    return Ok(listing);
                }
                options.page_token = page.page_token;
                options.max_keys = options.max_keys.map(|page_size| MAX_PAGE_SIZE.min(page_size * 2));
                continue;
            }
            Err(error) => error,
        };

        // A key that comes back a second time means that the store ignores the offset.
        let key = find_invalid_key(&error).filter(|key| listing.invalid_keys.last() != Some(key));
        let Some(key) = key else {
            return Err(bucket.failure("list", prefix.unwrap_or_default(), &error));
        };

        // The key can be skipped only once it is alone in its page, or the valid keys before it would be skipped too.
        if options.max_keys != Some(1) {
            options.max_keys = Some(1);
            continue;
        }

        let is_common_prefix = !is_recursive && key.ends_with('/') && Some(&key) != prefix.as_ref();
        options.offset = Some(if is_common_prefix { format!("{key}{}", char::MAX) } else { key.clone() });
        options.page_token = None;
        listing.invalid_keys.push(key);
    }
}

fn find_invalid_key(error: &object_store::Error) -> Option<String> {
    match error {
        object_store::Error::InvalidPath { source: EmptySegment { path } | BadSegment { path, .. } } => {
            Some(path.clone())
        }
        _ => None,
    }
}
