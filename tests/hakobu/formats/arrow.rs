//! Arrow files and streams.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int32Type;
use serde_json::json;

use super::{as_json, copy};
use crate::support::Scratch;

/// Two batches of a text and a dictionary column, compressed. In the stream form each has a dictionary of its own.
fn arrow_bytes(as_stream: bool) -> Vec<u8> {
    use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
    let batches = ["東", if as_stream { "西" } else { "東" }].map(|word| {
        let words: ArrayRef = Arc::new(DictionaryArray::<Int32Type>::from_iter([word]));
        RecordBatch::try_from_iter([("a", Arc::new(StringArray::from(vec!["x".repeat(99)])) as _), ("b", words)])
            .unwrap()
    });
    let options = IpcWriteOptions::default().try_with_compression(Some(arrow::ipc::CompressionType::ZSTD)).unwrap();
    if as_stream {
        let mut writer = StreamWriter::try_new_with_options(Vec::new(), &batches[0].schema(), options).unwrap();
        batches.iter().try_for_each(|batch| writer.write(batch)).and_then(|()| writer.into_inner()).unwrap()
    } else {
        let mut writer = FileWriter::try_new_with_options(Vec::new(), &batches[0].schema(), options).unwrap();
        batches.iter().try_for_each(|batch| writer.write(batch)).and_then(|()| writer.into_inner()).unwrap()
    }
}

#[test]
fn compressed_arrow_is_read_unless_it_states_a_wild_length() {
    for (as_stream, second) in [(false, "東"), (true, "西")] {
        let (scratch, mut bytes) = (Scratch::new(), arrow_bytes(as_stream));
        scratch.write("in.arrow", &bytes);
        let line = |word| format!("{}\n", json!({"a": "x".repeat(99), "b": word}));
        assert_eq!(as_json(&scratch, "in.arrow"), line("東") + &line(second));
        let frame = bytes.windows(4).position(|bytes| bytes == [0x28, 0xB5, 0x2F, 0xFD]).unwrap();
        bytes[frame - 2] = 0x7F;
        scratch.write("in.arrow", &bytes);
        copy(&scratch, "in.arrow", json!([]), "out.jsonl").fails(1, "damaged or cut off");
    }
}

#[test]
fn packed_arrow_batches_keep_their_order_and_their_row_numbers() {
    use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
    let text = |row: i32| if row == 30_005 { "x".to_owned() } else { row.to_string() };
    let column: ArrayRef = Arc::new(StringArray::from_iter_values((1..=50_000).map(text)));
    let batch = RecordBatch::try_from_iter([("n", column)]).unwrap();
    let options =
        IpcWriteOptions::default().try_with_compression(Some(arrow::ipc::CompressionType::LZ4_FRAME)).unwrap();
    let mut writer = FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    [(0, 20_000), (20_000, 0), (20_000, 30_000)]
        .into_iter()
        .for_each(|(start, rows)| writer.write(&batch.slice(start, rows)).unwrap());
    let scratch = Scratch::new();
    scratch.write("in.arrow", writer.into_inner().unwrap());
    copy(&scratch, "in.arrow", json!([]), "out.csv").succeeds();
    assert!(scratch.read("out.csv").lines().skip(1).map(str::to_owned).eq((1..=50_000).map(text)));
    copy(&scratch, "in.arrow", json!([{"cast": {"column": "n", "type": "long"}}]), "out.csv").fails(1, "row 30005");
}

#[test]
fn nothing_after_the_end_of_an_arrow_stream_is_passed_over() {
    let (scratch, stream) = (Scratch::new(), arrow_bytes(true));
    scratch.write("in.arrows", stream.repeat(2));
    assert_eq!(as_json(&scratch, "in.arrows").lines().count(), 4);
    scratch.write("in.arrows", [&stream[..], b"all is done\n"].concat());
    copy(&scratch, "in.arrows", json!([]), "out.jsonl").fails(1, "damaged");
}

#[test]
fn a_value_that_became_null_is_not_in_the_file() {
    const SECRET: i64 = 0x0123_4567_89AB;
    let scratch = Scratch::new();
    scratch.write("in.jsonl", [7, SECRET, 8].map(|pay| format!("{{\"pay\":{pay}}}\n")).concat());
    scratch.write("table.jsonl", format!("{{\"pay\":1,\"bonus\":{SECRET}}}\n{{\"pay\":7,\"bonus\":2}}\n"));
    let table = json!({"file": {"path": "table.jsonl"}});
    let steps = json!([
        {"lookup": {"source": table, "match": {"pay": "pay"}, "take": {"bonus": "bonus"}, "missing": null}},
        {"derive": {"whole": format!("nullif(named_struct('pay', pay), named_struct('pay', {SECRET}))")}},
        {"derive": {"pay": format!("nullif(pay, {SECRET})")}},
        {"derive": {"member": "named_struct('pay', pay)", "item": "make_array(pay)"}},
    ]);
    copy(&scratch, "in.jsonl", steps.clone(), "out.arrow").succeeds();
    let bytes = std::fs::read(scratch.path("out.arrow")).unwrap();
    assert!(!bytes.array_windows().any(|bytes| *bytes == SECRET.to_le_bytes()));
    copy(&scratch, "in.jsonl", steps, "direct.jsonl").succeeds();
    assert_eq!(as_json(&scratch, "out.arrow"), scratch.read("direct.jsonl"));
}

#[test]
fn a_dictionary_in_a_struct_does_not_carry_the_values_of_filtered_rows() {
    let names: ArrayRef = Arc::new(DictionaryArray::<Int32Type>::from_iter(["stays", "withdrawn"]));
    let people = StructArray::try_from(vec![("name", names)]).unwrap();
    let columns = [("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef), ("person", Arc::new(people))];
    let (scratch, batch) = (Scratch::new(), RecordBatch::try_from_iter(columns).unwrap());
    let mut writer = arrow::ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    scratch.write("in.arrows", writer.write(&batch).and_then(|()| writer.into_inner()).unwrap());
    copy(&scratch, "in.arrows", json!([{"filter": "id = 1"}]), "out.arrow").succeeds();
    assert!(!String::from_utf8_lossy(&std::fs::read(scratch.path("out.arrow")).unwrap()).contains("withdrawn"));
    assert_eq!(as_json(&scratch, "out.arrow"), "{\"id\":1,\"person\":{\"name\":\"stays\"}}\n");
}
