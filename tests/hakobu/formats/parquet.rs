//! Parquet: its types, its pages and what is skipped.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int32Type;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use serde_json::json;

use super::{as_json, copy};
use crate::support::{Scratch, numbered_csv};

fn write_parquet(scratch: &Scratch, name: &str, columns: Vec<(&str, ArrayRef)>, group_rows: usize) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer =
        ArrowWriter::try_new(std::fs::File::create(scratch.path(name)).unwrap(), batch.schema(), Some(properties))
            .unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
}

#[test]
fn doubles_are_added_in_order_however_their_key_is_held() {
    let scratch = Scratch::new();
    let (one, other) = (Some("a key too long for its view"), Some("another of that kind"));
    let keys = [None, one, other, None, None, one, other, one].into_iter().chain([one, other].repeat(50));
    let values = [1e16, 1e16, 0.0, -1e16, 1.0, 0.0, -1e16, 1.0].into_iter().chain([0.0; 100]);
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("k", Arc::new(keys.clone().collect::<StringArray>())),
        ("again", Arc::new(keys.map(|key| key.and(one)).collect::<StringArray>())),
        ("x", Arc::new(values.collect::<Float64Array>())),
    ];
    write_parquet(&scratch, "in.parquet", columns, 2000);
    for (query, sums) in [
        ("SELECT sum(x) AS s FROM input WHERE x IS NOT NULL GROUP BY k", "s\n1.0\n1e16\n-1e16\n"),
        ("SELECT sum(x) AS s FROM input GROUP BY CASE WHEN k = again THEN k ELSE again END", "s\n1.0\n1.0\n"),
    ] {
        copy(&scratch, "in.parquet", json!([{"sql": query}]), "out.csv").succeeds();
        let numbers = |text: &str| text.lines().skip(1).map(|line| line.parse().unwrap()).collect::<Vec<f64>>();
        assert_eq!(numbers(&scratch.read("out.csv")), numbers(sums), "{query}");
    }
}

#[test]
fn a_dictionary_of_texts_is_grouped_as_the_texts_are() {
    let (scratch, rows) = (Scratch::new(), 0..9000);
    // Each row group has other values, two have no nulls, and the last has only nulls.
    let key = |row: i64| {
        ((row % 11 > 0 || row >= 4000) && row < 8000).then(|| "区分".repeat((row % 3 + row / 2000) as usize))
    };
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("key", Arc::new(rows.clone().map(key).collect::<StringArray>())),
        ("n", Arc::new(rows.collect::<Int64Array>())),
    ];
    write_parquet(&scratch, "in.parquet", columns, 2000);
    copy(&scratch, "in.parquet", json!([]), "in.jsonl").succeeds();
    for steps in [
        json!([{"sql": "SELECT key, count(*) AS n FROM input GROUP BY key"}]),
        json!([{"sql": "SELECT key, n % 2 AS odd, max(n) AS n FROM input WHERE n % 3 > 0 GROUP BY key, odd"}]),
        json!([{"sql": "SELECT key, min(n) AS least, avg(n) AS mean FROM input WHERE n % 3 <> 1 GROUP BY key"}]),
        json!([{"sql": "SELECT key, count(key) AS n FROM input WHERE key <> '' GROUP BY key"}]),
        json!([{"sql": "SELECT key, sum(n * 1e0) AS n FROM input GROUP BY key"}]),
        json!([{"sql": "SELECT key, count(*) AS n FROM input GROUP BY ROLLUP (key) ORDER BY 1, 2"}]),
        json!([{"filter": "n > 5"}, {"sql": "SELECT DISTINCT key FROM input"}]),
        json!([{"map": {"key": ["key", "copy"]}}, {"sql": "SELECT key, max(copy) AS n FROM input GROUP BY key"}]),
    ] {
        let [coded, plain] = ["in.parquet", "in.jsonl"].map(|from| {
            copy(&scratch, from, steps.clone(), "out.jsonl").succeeds();
            scratch.read("out.jsonl")
        });
        assert!(coded == plain && coded.lines().count() > 4, "{steps}");
    }
}

#[test]
fn a_nan_compares_alike_whatever_its_sign() {
    let scratch = Scratch::new();
    let columns: Vec<(&str, ArrayRef)> = vec![("x", Arc::new(Float64Array::from(vec![-f64::NAN, f64::NAN, 1.0])))];
    write_parquet(&scratch, "in.parquet", columns, 10);
    for step in [
        json!({"filter": "x > 5"}),
        json!({"filter": {"column": "x", "op": ">", "value": 5}}),
        json!({"sql": "SELECT x FROM input ORDER BY x DESC LIMIT 2"}),
    ] {
        copy(&scratch, "in.parquet", json!([step]), "out.csv").succeeds();
        assert_eq!(scratch.read("out.csv"), "x\nNaN\nNaN\n", "{step}");
    }
}

#[test]
fn a_page_that_does_not_match_its_checksum_is_refused() {
    let scratch = Scratch::new();
    let write = "import pyarrow as pa, pyarrow.parquet as pq; \
        pq.write_table(pa.table({'x': ['before']}), 'in.parquet', write_statistics=False, write_page_checksum=True)";
    if scratch.shell("python3 -c 'import pyarrow'").status != 0 {
        return crate::support::skip("pyarrow is not installed, so page checksums are not tried");
    }
    scratch.shell(&format!("python3 -c \"{write}\"")).succeeds();
    assert_eq!(as_json(&scratch, "in.parquet"), "{\"x\":\"before\"}\n");
    let mut bytes = std::fs::read(scratch.path("in.parquet")).unwrap();
    let at = bytes.windows(6).position(|text| text == b"before").unwrap();
    bytes[at] = b'd';
    scratch.write("in.parquet", bytes);
    copy(&scratch, "in.parquet", json!([]), "out.csv").fails(1, "damaged");
}

#[test]
fn other_arrow_types_pass_through() {
    let scratch = Scratch::new();
    let list: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None]));
    let text: ArrayRef = Arc::new(DictionaryArray::<Int32Type>::from_iter([Some("𠮷"), None]));
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("big", Arc::new(UInt64Array::from(vec![u64::MAX, 0]))),
        ("float", Arc::new(Float32Array::from(vec![0.1, 1e20]))),
        ("wide", Arc::new(Decimal128Array::from(vec![10i128.pow(37), -1]).with_precision_and_scale(38, 5).unwrap())),
        ("bytes", Arc::new(BinaryArray::from_vec(vec![b"\x00\xff", b""]))),
        ("naive", Arc::new(TimestampMillisecondArray::from(vec![1, 2000]))),
        ("time", Arc::new(Time64MicrosecondArray::from(vec![1_000_000, 0]))),
        ("nested", Arc::new(StructArray::try_from(vec![("list", list), ("text", text.clone())]).unwrap())),
        ("text", text),
    ];
    write_parquet(&scratch, "in.parquet", columns, 10);
    let expected = concat!(
        r#"{"big":18446744073709551615,"float":0.1,"wide":100000000000000000000000000000000.00000,"bytes":"00ff","naive":"1970-01-01T00:00:00.001Z","#,
        r#""time":"00:00:01","nested":{"list":[1,null],"text":"𠮷"},"text":"𠮷"}"#,
        "\n",
        r#"{"big":0,"float":100000000000000000000,"wide":-0.00001,"bytes":"","naive":"1970-01-01T00:00:02Z","#,
        r#""time":"00:00:00","nested":{"list":null,"text":null},"text":null}"#,
        "\n",
    );
    for name in ["again.parquet", "again.arrow", "again.arrows"] {
        copy(&scratch, "in.parquet", json!([]), name).succeeds();
        assert_eq!(as_json(&scratch, name), expected, "{name}");
    }
    let steps = json!([{"expand_json": {"column": "nested", "fields": [{"name": "first", "path": "list[0]", "type": "long"}]}}, {"filter": "first = 1"}, {"columns": ["first"]}]);
    copy(&scratch, "in.parquet", steps, "out.csv").succeeds();
    assert_eq!(scratch.read("out.csv"), "first\n1\n");
}

#[test]
fn times_inside_a_struct_have_logical_types_in_parquet() {
    let scratch = Scratch::new();
    let times = StructArray::try_from(vec![
        ("day", Arc::new(Date64Array::from(vec![86_400_000])) as ArrayRef),
        ("at", Arc::new(TimestampSecondArray::from(vec![5]))),
        ("clock", Arc::new(Time32SecondArray::from(vec![5]))),
    ]);
    write_parquet(&scratch, "in.parquet", vec![("times", Arc::new(times.unwrap()))], 10);
    copy(&scratch, "in.parquet", json!([]), "out.parquet").succeeds();
    let file = SerializedFileReader::new(std::fs::File::open(scratch.path("out.parquet")).unwrap()).unwrap();
    assert!(
        file.metadata().file_metadata().schema_descr().columns().iter().all(|leaf| leaf.logical_type_ref().is_some())
    );
    let expected = r#"{"times":{"day":"1970-01-02","at":"1970-01-01T00:00:05Z","clock":"00:00:05"}}"#;
    assert_eq!(as_json(&scratch, "out.parquet").trim(), expected);
}

#[test]
fn json_from_parquet_is_checked_and_made_compact() {
    let scratch = Scratch::new();
    let write = |texts: [&str; 2]| {
        let schema = Arc::new(arrow::datatypes::Schema::new(vec![hakobu_sql::Type::Json.field("j")]));
        let batch =
            RecordBatch::try_new(schema.clone(), vec![Arc::new(StringViewArray::from(texts.to_vec()))]).unwrap();
        let mut writer =
            ArrowWriter::try_new(std::fs::File::create(scratch.path("in.parquet")).unwrap(), schema, None).unwrap();
        writer.write(&batch).and_then(|()| writer.close()).unwrap();
    };
    write(["{\n \"a\": 1\n}", " 2"]);
    assert_eq!(as_json(&scratch, "in.parquet"), "{\"j\":{\"a\":1}}\n{\"j\":2}\n");
    write(["1", "x y"]);
    copy(&scratch, "in.parquet", json!([]), "out.jsonl").fails(1, "row 2 of the JSON column `j` is not valid JSON");
}

#[test]
fn a_timestamp_with_no_zone_is_read_in_the_one_that_sql_names() {
    let scratch = Scratch::new();
    write_parquet(&scratch, "in.parquet", vec![("at", Arc::new(TimestampMillisecondArray::from(vec![0])))], 10);
    let in_tokyo = "at AT TIME ZONE 'Asia/Tokyo'";
    for step in [
        json!({"derive": {"at": in_tokyo}}),
        json!({"sql": format!("SELECT {in_tokyo} AS at FROM (SELECT at FROM input)")}),
    ] {
        copy(&scratch, "in.parquet", json!([step]), "out.csv").succeeds();
        assert_eq!(scratch.read("out.csv"), "at\n1969-12-31T15:00:00Z\n");
    }
}

#[test]
fn an_enum_is_text_and_an_interval_never_loses_its_months() {
    let scratch = Scratch::new();
    let columns = "message m { required binary state (ENUM); required fixed_len_byte_array(12) term (INTERVAL); }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(columns).unwrap());
    let mut file =
        SerializedFileWriter::new(std::fs::File::create(scratch.path("in.parquet")).unwrap(), schema, Arc::default())
            .unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut state = group.next_column().unwrap().unwrap();
    state.typed::<ByteArrayType>().write_batch(&["paid".into()], None, None).and_then(|_| state.close()).unwrap();
    let mut term = group.next_column().unwrap().unwrap();
    let months = [14u32, 3, 0].map(u32::to_le_bytes).concat().into();
    term.typed::<FixedLenByteArrayType>().write_batch(&[months], None, None).and_then(|_| term.close()).unwrap();
    group.close().and_then(|_| file.close()).unwrap();
    copy(&scratch, "in.parquet", json!([]), "out.csv").fails(1, "`term` has intervals");
    copy(&scratch, "in.parquet", json!([{"columns": ["state"]}]), "out.csv").succeeds();
    assert_eq!(scratch.read("out.csv"), "state\npaid\n");
}

#[test]
fn snappy_pages_are_read_whatever_their_size_and_version() {
    let (scratch, rows) = (Scratch::new(), 0..3000i32);
    let list = |row: i32| (row % 7 > 0).then(|| (0..row % 5 * (row / 500)).map(Some).collect::<Vec<_>>());
    let text = |row: i32| (row / 400 != 2).then(|| format!("{}{}", "値".repeat(row as usize % 40), row % 900));
    let columns: [(&str, ArrayRef); 3] = [
        ("id", Arc::new(Int32Array::from_iter_values(rows.clone()))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(rows.clone().map(list)))),
        ("text", Arc::new(StringArray::from_iter(rows.clone().map(text)))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let expected: String =
        rows.map(|row| format!("{}\n", json!({"id": row, "list": list(row), "text": text(row)}))).collect();
    scratch.write("job.yaml", "source: {file: {path: in.parquet}}\nsink: {file: {path: out.jsonl}}");
    for (version, page_rows) in
        [(WriterVersion::PARQUET_1_0, 130), (WriterVersion::PARQUET_2_0, 130), (WriterVersion::PARQUET_1_0, 3000)]
    {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_writer_version(version)
            .set_write_batch_size(10)
            .set_data_page_row_count_limit(page_rows)
            .set_dictionary_page_size_limit(2000);
        let file = std::fs::File::create(scratch.path("in.parquet")).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).and_then(|()| writer.close()).unwrap();
        // The smaller size cuts the row group into slices, which skip to the middle of a page.
        for chunk_bytes in ["1000", "1000000"] {
            scratch.hakobu(&["run", "job.yaml", "--chunk-bytes", chunk_bytes]).succeeds();
            assert!(scratch.read("out.jsonl") == expected, "{version:?} {page_rows} {chunk_bytes}");
        }
    }
    let mut bytes = std::fs::read(scratch.path("in.parquet")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 500].fill(0xFF);
    scratch.write("in.parquet", bytes);
    scratch.hakobu(&["run", "job.yaml"]).fails(1, "damaged");
}

#[test]
fn int96_is_right_from_year_1_to_9999() {
    let scratch = Scratch::new();
    let schema = Arc::new(parquet::schema::parser::parse_message_type("message m { required int96 t; }").unwrap());
    let mut writer =
        SerializedFileWriter::new(std::fs::File::create(scratch.path("in.parquet")).unwrap(), schema, Arc::default())
            .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let julian_days = [1_721_426, 5_373_484].map(|day| Int96::from(vec![1000, 0, day]));
    column.typed::<Int96Type>().write_batch(&julian_days, None, None).unwrap();
    column.close().and_then(|()| group.close()).and_then(|_| writer.close()).unwrap();
    assert_eq!(
        as_json(&scratch, "in.parquet"),
        "{\"t\":\"0001-01-01T00:00:00.000001Z\"}\n{\"t\":\"9999-12-31T00:00:00.000001Z\"}\n"
    );
}

#[test]
fn unused_row_groups_and_columns_are_not_read() {
    let scratch = Scratch::new();
    write_parquet(
        &scratch,
        "in.parquet",
        vec![
            ("n", Arc::new(Int64Array::from_iter_values(0..30))),
            ("unused", Arc::new(Int64Array::from_iter_values(0..30))),
        ],
        10,
    );
    let mut bytes = std::fs::read(scratch.path("in.parquet")).unwrap();
    let metadata = SerializedFileReader::new(bytes::Bytes::from(bytes.clone())).unwrap().metadata().clone();
    for (group, column) in [(0, 0), (1, 1), (2, 0)] {
        let (start, length) = metadata.row_group(group).column(column).byte_range();
        bytes[start as usize..(start + length) as usize].fill(0xFF);
    }
    scratch.write("in.parquet", bytes);
    for filter in [
        json!("n >= 12 AND n < 14"),
        json!({"all": [{"column": "n", "op": ">", "value": 11}, {"column": "n", "op": "<=", "value": 13}]}),
    ] {
        copy(&scratch, "in.parquet", json!([{"columns": ["n"]}, {"filter": filter}]), "out.csv").succeeds();
        assert_eq!((scratch.read("out.csv").as_str(), &scratch.report()["filtered"]), ("n\n12\n13\n", &json!(28)));
    }
    let query = json!([{"sql": "SELECT sum(n) AS total FROM input WHERE n BETWEEN 12 AND 13"}]);
    copy(&scratch, "in.parquet", query, "out.csv").succeeds();
    assert_eq!(scratch.read("out.csv"), "total\n25\n");
    copy(&scratch, "in.parquet", json!([]), "out.csv").fails(1, "damaged");
}

#[test]
fn extremes_of_doubles_put_nan_last_in_groups_of_any_size() {
    let scratch = Scratch::new();
    let value = |row: i64| [-f64::NAN, f64::NEG_INFINITY].get(row as usize).copied().unwrap_or(0.5 - row as f64);
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..9000))),
        ("x", Arc::new(Float64Array::from_iter_values((0..9000).map(value)))),
    ];
    write_parquet(&scratch, "in.parquet", columns, 9000);
    for groups in [3, 3000] {
        let query = format!(
            "SELECT min(x) AS low, max(x) AS high FROM input GROUP BY id % {groups} ORDER BY id % {groups} LIMIT 3"
        );
        copy(&scratch, "in.parquet", json!([{"sql": query}]), "out.csv").succeeds();
        let (first, third) = (value(9000 - groups), value(9002 - groups));
        assert_eq!(
            scratch.read("out.csv"),
            format!("low,high\n{first},NaN\n-Infinity,{}\n{third},-1.5\n", value(1 + groups))
        );
    }
}

#[test]
fn rows_that_bounds_rule_out_change_no_result_and_no_count() {
    let scratch = Scratch::new();
    // Each row group has the least and the greatest of `n`, so that statistics rule out none.
    let n = |row: i64| (row % 9 != 8).then_some([0, 99].get(row as usize % 10_000).copied().unwrap_or(1 + row / 4500));
    let rows = || 0..30_000;
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("id", Arc::new(Int64Array::from_iter_values(rows()))),
        ("n", Arc::new(Int64Array::from_iter(rows().map(n)))),
        ("name", Arc::new(StringArray::from_iter(rows().map(|row| n(row).map(|n| format!("name {n}")))))),
    ];
    write_parquet(&scratch, "in.parquet", columns, 10_000);
    copy(&scratch, "in.parquet", json!([]), "in.jsonl").succeeds();
    let conditions = ["n = 4", "n > 4 AND n <= 6", "name = 'name 2' AND id >= 8999", "n = 50", "n = 2 OR n IS NULL"];
    let forms = conditions.into_iter().flat_map(|condition| {
        let twice = format!("SELECT count(*) AS n FROM input WHERE {condition} UNION ALL SELECT count(*) FROM input");
        [
            json!([{"filter": condition}]),
            json!([{"columns": ["name", "n", "id"]}, {"sql": format!("SELECT * FROM input WHERE {condition}")}]),
            json!([{"sql": format!("SELECT id FROM (SELECT * FROM input LIMIT 15000) WHERE {condition}")}]),
            json!([{"sql": twice}]),
        ]
    });
    for steps in forms {
        let [pruned, whole] = ["in.parquet", "in.jsonl"].map(|from| {
            copy(&scratch, from, steps.clone(), "out.csv").succeeds();
            let mut report = scratch.report();
            report["seconds"].take();
            (report, scratch.read("out.csv"))
        });
        assert!(pruned == whole, "{steps}: {} against {}", pruned.0, whole.0);
    }
    // Row numbers go on after the rows that were passed over.
    let failing = json!([{"filter": "n = 5"}, {"derive": {"x": "1 / (id - 19000)"}}]);
    copy(&scratch, "in.parquet", failing, "out.csv").fails(1, "row 19001");
}

#[test]
fn parquet_is_the_same_at_any_thread_count() {
    let scratch = Scratch::new();
    scratch.write("in.csv", numbered_csv(150_000, "v", 3));
    scratch.write(
        "job.yaml",
        "source: {file: {path: in.csv}}\nsteps: [{cast: {column: id, type: long}}]\nsink: {file: {path: '${out}'}}",
    );
    for threads in ["1", "4"] {
        scratch
            .hakobu(&["run", "job.yaml", "--threads", threads, "--var", &format!("out={threads}.parquet")])
            .succeeds();
    }
    let [one, four] = ["1.parquet", "4.parquet"].map(|name| std::fs::read(scratch.path(name)).unwrap());
    assert!(one == four);
    assert!(SerializedFileReader::new(bytes::Bytes::from(one)).unwrap().metadata().row_group(0).num_rows() >= 100_000);
}

#[test]
fn masked_text_is_nowhere_in_a_binary_file() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "note,mail\na note that is not inlined,somebody@example.jp\n");
    for name in ["out.arrow", "out.parquet"] {
        copy(&scratch, "in.csv", json!([{"mask": {"column": "mail", "type": "email"}}]), name).succeeds();
        assert!(!String::from_utf8_lossy(&std::fs::read(scratch.path(name)).unwrap()).contains("somebody"));
    }
}

#[test]
fn repeated_texts_in_a_long_row_group_keep_their_rows() {
    let scratch = Scratch::new();
    let words =
        || (0..30_000).map(|row| [Some("tokyo, japan and beyond"), None, Some(""), Some("大阪")][row * row / 7 % 4]);
    let batch = RecordBatch::try_from_iter([("a", Arc::new(StringArray::from_iter(words())) as ArrayRef)]).unwrap();
    let properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_data_page_row_count_limit(2000).build();
    let mut writer = ArrowWriter::try_new(
        std::fs::File::create(scratch.path("in.parquet")).unwrap(),
        batch.schema(),
        Some(properties),
    )
    .unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    let steps = json!([{"derive": {"b": "coalesce(left(a, 2), 'none')", "c": "upper(a)"}}]);
    let pipeline =
        json!({"source": {"file": {"path": "in.parquet"}}, "steps": steps, "sink": {"file": {"path": "out.csv"}}});
    scratch.write("job.yaml", pipeline.to_string());
    // Batches of about 600 rows, and so several slices of the one row group.
    scratch.hakobu(&["run", "job.yaml", "--chunk-bytes", "2500"]).succeeds();
    let line = |word| match word {
        None => ",none,",
        Some("") => r#""","","""#,
        Some("大阪") => "大阪,大阪,大阪",
        _ => r#""tokyo, japan and beyond",to,"TOKYO, JAPAN AND BEYOND""#,
    };
    assert!(scratch.read("out.csv").lines().skip(1).eq(words().map(line)));
}
