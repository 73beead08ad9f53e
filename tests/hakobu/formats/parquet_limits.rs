//! Small Parquet and Arrow files that describe very large or very deep values.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, DictionaryArray, Int32Array, ListArray, RecordBatch, StringArray};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Schema};
use hakobu_engine::connectors::file::{FileSource, FileSourceOptions};
use hakobu_engine::connectors::{Context, Hints, Source, Wanted};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use serde_json::json;

use super::copy;
use crate::support::Scratch;

fn write_column(scratch: &Scratch, column: ArrayRef, properties: WriterProperties) {
    let batch = RecordBatch::try_from_iter([("value", column)]).unwrap();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let file = File::create(scratch.path("in.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new_with_options(file, batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

fn create_lists(lengths: impl IntoIterator<Item = usize>, items: ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), items, None))
}

#[test]
fn a_list_with_too_many_items_is_rejected() {
    let scratch = Scratch::new();
    let items = Arc::new(BooleanArray::new(BooleanBuffer::new_unset(10_000_003), None));
    write_column(&scratch, create_lists([1, 10_000_001, 1], items), WriterProperties::default());
    copy(&scratch, "in.parquet", json!([]), "out.jsonl").fails(1, "10000000 list items in `value`");
}

#[test]
fn a_page_over_the_limit_is_rejected_unless_memory_allows_it() {
    let scratch = Scratch::new();
    let value = "x".repeat(256 << 20);
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(parquet::file::properties::EnabledStatistics::None);
    write_column(&scratch, Arc::new(StringArray::from(vec![value])), properties.build());

    let steps = json!([{"sql": "SELECT count(value) AS value_count FROM input"}]);
    copy(&scratch, "in.parquet", steps, "out.csv").fails(1, "has 257 MiB, more than the limit of 256 MiB");

    scratch.hakobu(&["run", "job.yaml", "--memory", "1028MiB"]).succeeds();
    assert_eq!(scratch.read("out.csv"), "value_count\n1\n");
}

#[test]
fn a_schema_that_is_nested_too_deeply_is_rejected() {
    let scratch = Scratch::new();
    let write_files = || {
        let text =
            format!("message m {{ {} optional int32 n; {} }}", "optional group g {".repeat(3000), "}".repeat(3000));
        let schema = Arc::new(parquet::schema::parser::parse_message_type(&text).unwrap());
        let file = File::create(scratch.path("in.parquet")).unwrap();
        SerializedFileWriter::new(file, schema, Arc::default()).unwrap().close().unwrap();

        let mut field = Field::new("n", DataType::Int32, true);
        for _ in 0..3000 {
            field = Field::new_struct("g", vec![field], true);
        }
        let schema = Schema::new(vec![field]);
        let file = File::create(scratch.path("in.arrow")).unwrap();
        arrow::ipc::writer::FileWriter::try_new(file, &schema).unwrap().finish().unwrap();
        let file = File::create(scratch.path("in.arrows")).unwrap();
        arrow::ipc::writer::StreamWriter::try_new(file, &schema).unwrap().finish().unwrap();
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, write_files).unwrap();
    });

    for name in ["in.parquet", "in.arrow", "in.arrows"] {
        copy(&scratch, name, json!([]), "out.jsonl").fails(1, "schema is nested");
    }
}

#[test]
fn large_rows_after_small_rows_come_in_short_batches() {
    const SMALL_ROW_COUNT: usize = 50_000;
    const LARGE_ROW_COUNT: usize = 80;

    let scratch = Scratch::new();
    let row_count = SMALL_ROW_COUNT + LARGE_ROW_COUNT;
    let keys = Int32Array::from_iter_values((0..row_count).map(|row| i32::from(row >= SMALL_ROW_COUNT)));
    let entries = Arc::new(StringArray::from(vec!["x".to_owned(), "y".repeat(1_000_000)]));
    let strings = arrow::compute::cast(&DictionaryArray::new(keys, entries), &DataType::Utf8View).unwrap();
    let lists = create_lists(vec![1; row_count], strings.clone());

    for column in [strings, lists] {
        for uses_dictionary in [true, false] {
            let properties = WriterProperties::builder().set_dictionary_enabled(uses_dictionary);
            let properties = properties.set_dictionary_page_size_limit(2 << 20).set_max_row_group_bytes(None);
            write_column(&scratch, column.clone(), properties.build());

            let options: FileSourceOptions =
                serde_json::from_value(json!({"path": scratch.path("in.parquet")})).unwrap();
            let context = Context::default();
            let source = FileSource::open(&options, options.list(&context).unwrap(), &Hints::default(), &context);
            let mut rows_read = 0;
            for batch in Box::new(source.unwrap()).read(Wanted::all(1)).unwrap().flat_map(Result::unwrap) {
                let rows = batch.unwrap().rows;
                let expected = arrow::compute::cast(&column.slice(rows_read, rows.len()), rows.columns[0].data_type());
                assert!(rows.columns[0].to_data() == expected.unwrap().to_data());

                rows_read += rows.len();
                assert!(rows_read.saturating_sub(SMALL_ROW_COUNT).min(rows.len()) <= 24);
            }
            assert_eq!(rows_read, row_count);
        }
    }
}
