//! Finding an input's options and types from all of its data.

mod ambiguous_numbers;
pub(crate) mod conversion;
mod evidence;

use std::sync::Arc;

use arrow::datatypes::{Field, SchemaRef};
use hakobu_connectors::file::storage::InputFile;
use hakobu_connectors::file::{Encoding, FileSource, FileSourceOptions, Format, TITLE_LINES, UNDECODABLE};
use hakobu_connectors::options::Either;
use hakobu_connectors::{Context, Hints, Source, Wanted, parallel};
use hakobu_sql::kernel::as_text;
use hakobu_sql::{Error, Result, Type, names, types};

use self::evidence::Evidence;
pub use self::evidence::Look;
use crate::SourceOptions;
use crate::run::describe_bad_row;

pub struct Guess {
    /// Options that the input needs and that were not given.
    pub encoding: Option<&'static str>,
    pub skip_rows: Option<usize>,
    /// The first line looks like a row, though it was read as the header.
    pub lacks_header: bool,
    pub columns: Vec<GuessedColumn>,
    /// The first row that cannot be read, if any.
    pub bad_row: Option<Error>,
}

pub struct GuessedColumn {
    /// As the source gives it.
    pub field: Field,
    /// For text that every value of survives the cast.
    pub cast: Option<Type>,
    pub looks: Vec<Look>,
}

/// Reads a file input whole. A table or an app has its types already, so only its first rows are looked at.
pub fn guess(source: &SourceOptions, context: &Context) -> Result<Guess> {
    let SourceOptions::File(options) = source else {
        let source = source.open(&Hints::default(), context)?;
        let schema = source.schema();
        let (evidence, bad_row) = survey(source, vec![true; schema.fields().len()], 1, context)?;
        return Ok(Guess {
            encoding: None,
            skip_rows: None,
            lacks_header: false,
            columns: columns(&schema, evidence, false),
            bad_row,
        });
    };
    let (files, mut options) = (options.list(context)?, options.clone());
    let (mut encoding, mut skip_rows) = (None, None);
    loop {
        let error = match guess_files(&options, &files, context) {
            Ok(guess) => return Ok(Guess { encoding, skip_rows, ..guess }),
            Err(error) => error,
        };
        match error
            .subject()
            .map(|subject| (subject, subject.strip_prefix(TITLE_LINES).and_then(|lines| lines.parse().ok())))
        {
            Some((UNDECODABLE, _)) if options.encoding.is_none() => {
                let found = Encoding::guess(&files, context)?;
                (options.encoding, encoding) = (Some(found), Some(found.0.name()));
            }
            Some((_, Some(lines))) if options.skip_rows.is_none() => {
                (options.skip_rows, skip_rows) = (Some(lines), Some(lines))
            }
            _ => return Err(error),
        }
    }
}

fn guess_files(options: &FileSourceOptions, files: &[InputFile], context: &Context) -> Result<Guess> {
    let open = || FileSource::open(options, files.to_vec(), &Hints::default(), context).map(Box::new);
    let source = open()?;
    let schema = source.schema();
    let is_untyped = files
        .iter()
        .all(|file| matches!(options.format.or(file.format), Some(Format::Csv | Format::Tsv | Format::Xlsx)));
    let (mut evidence, mut bad_row) = survey(source, vec![true; schema.fields().len()], 1, context)?;
    if is_untyped {
        // A column that is text already needs no more looking at.
        let open_columns: Vec<bool> = evidence.iter().map(|evidence| !evidence.is_text()).collect();
        let whole;
        (whole, bad_row) = survey(open()?, open_columns, usize::MAX, context)?;
        evidence.iter_mut().zip(whole).for_each(|(evidence, whole)| evidence.merge(whole));
    }
    let is_value = |name: &str| {
        name.split('_').next().is_some_and(|name| {
            name.starts_with(|first: char| first.is_ascii_digit())
                && name.trim().bytes().all(|byte| b"0123456789.-/: ".contains(&byte))
        })
    };
    let values = names::of(&schema).filter(|name| is_value(name)).count();
    let lacks_header = is_untyped
        && !matches!(options.header, Some(Either::Short(_) | Either::Full(_)))
        && names::of(&schema).next().is_some_and(is_value)
        && 3 * values >= schema.fields().len();

    let candidates: Vec<bool> = evidence.iter().map(|evidence| is_untyped && evidence.may_repeat_numbers()).collect();
    let mut columns = columns(&schema, evidence, is_untyped);
    if candidates.contains(&true) {
        let ambiguous_columns = ambiguous_numbers::find_ambiguous_columns(open()?, candidates, context)?;
        for (column, is_ambiguous) in columns.iter_mut().zip(ambiguous_columns) {
            if is_ambiguous && column.cast.is_some() {
                column.cast = None;
                column.looks = vec![Look::AmbiguousNumber];
            }
        }
    }

    Ok(Guess { encoding: None, skip_rows: None, lacks_header, columns, bad_row })
}

fn columns(schema: &SchemaRef, evidence: Vec<Evidence>, casts: bool) -> Vec<GuessedColumn> {
    let among_commas = evidence.iter().any(|evidence| evidence.looks(None).contains(&Look::DecimalComma));
    let column = |(field, evidence): (&Arc<Field>, Evidence)| {
        if casts && evidence.may_be_thousands(among_commas) {
            return GuessedColumn { field: field.as_ref().clone(), cast: None, looks: vec![Look::PointOrThousands] };
        }
        let cast = evidence.surviving_type().filter(|_| casts);
        GuessedColumn { field: types::resolve_inferred_field(field), cast, looks: evidence.looks(cast) }
    };
    schema.fields().iter().zip(evidence).map(column).collect()
}

/// Looks at the text columns in `needed`, in up to `batches` batches that have rows.
fn survey(
    source: Box<dyn Source>,
    needed: Vec<bool>,
    batches: usize,
    context: &Context,
) -> Result<(Vec<Evidence>, Option<Error>)> {
    let (schema, (size, unit)) = (source.schema(), source.size());
    let needed: Vec<bool> = schema
        .fields()
        .iter()
        .zip(needed)
        .map(|(field, needed)| needed && Type::of(field) == Some(Type::String))
        .collect();
    let (mut all, mut bad_row, mut seen) = (vec![Evidence::default(); needed.len()], None, 0);
    context.monitor.stage("finding types", size, unit);
    let look = |decoded: hakobu_connectors::Decoded| {
        let evidence: Vec<Evidence> =
            decoded.rows.columns.iter().map(|column| as_text(column).map(Evidence::of).unwrap_or_default()).collect();
        Ok((evidence, decoded.bad.into_iter().next(), decoded.rows.len(), decoded.progress))
    };
    for found in parallel::batches_in_order(
        context,
        context.threads.min(batches),
        source.read(Wanted { needed, ..Wanted::all(0) })?,
        look,
    )? {
        let (evidence, bad, rows, progress) = found?;
        all.iter_mut().zip(evidence).for_each(|(all, evidence)| all.merge(evidence));
        bad_row = bad_row.or(bad.map(|bad| describe_bad_row(&bad, None, context)));
        context.monitor.advance(progress);
        seen += usize::from(rows > 0);
        if seen == batches {
            break;
        }
    }
    Ok((all, bad_row))
}
