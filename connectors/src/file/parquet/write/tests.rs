//! Our pages, read back by the `parquet` crate.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::ColumnOrder;
use parquet::file::statistics::Statistics;
use proptest::prelude::*;

use super::ParquetFormat;
use crate::file::format::FileEncoder;
use crate::file::options::Compression;
use crate::file::storage::LocalOutput;
use crate::{Encoder, Place, Rows};

/// Stretches of few, many and extreme values, so that a column changes its encoding on the way.
fn numbers() -> impl Strategy<Value = Vec<Option<i64>>> {
    let stretch = (0usize..2500, 0u32..64, 0u64..4, any::<u64>()).prop_map(|(rows, cut, null_share, mut state)| {
        let mut next = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            state ^ state >> 29
        };
        (0..rows)
            .map(|_| {
                (next() % 3 >= null_share)
                    .then(|| next().cast_signed() >> if cut % 3 == 0 { 62 + cut % 2 } else { cut - 1 })
            })
            .collect::<Vec<_>>()
    });
    prop::collection::vec(stretch, 1..4).prop_map(|stretches| stretches.concat())
}

fn wide(number: i64) -> i128 {
    i128::from(number) * 999
}

fn batch(numbers: &[Option<i64>]) -> RecordBatch {
    let each = || numbers.iter().copied();
    let text = |number: i64| format!("{}{number}", "値".repeat(number.unsigned_abs() as usize % 30));
    let columns: [(&str, ArrayRef); 10] = [
        ("long", Arc::new(Int64Array::from_iter(each()))),
        ("int", Arc::new(Int32Array::from_iter(each().map(|number| number.map(|number| number as i32))))),
        (
            "double",
            Arc::new(Float64Array::from_iter(
                each().map(|number| number.map(|number| f64::from_bits(number.cast_unsigned()))),
            )),
        ),
        (
            "decimal",
            Arc::new(
                Decimal128Array::from_iter(each().map(|number| number.map(|number| (number % 1_000_000).into())))
                    .with_precision_and_scale(7, 2)
                    .unwrap(),
            ),
        ),
        ("flag", Arc::new(BooleanArray::from_iter(each().map(|number| number.map(|number| number > 0))))),
        ("text", Arc::new(StringViewArray::from_iter(each().map(|number| number.map(text))))),
        ("unsigned", Arc::new(UInt64Array::from_iter(each().map(|number| number.map(i64::cast_unsigned))))),
        (
            "wide",
            Arc::new(
                Decimal128Array::from_iter(each().map(|number| number.map(wide)))
                    .with_precision_and_scale(25, 3)
                    .unwrap(),
            ),
        ),
        (
            "float",
            Arc::new(Float32Array::from_iter(each().map(|number| number.map(|number| f32::from_bits(number as u32))))),
        ),
        ("count", Arc::new(UInt32Array::from_iter(each().map(|number| number.map(|number| number as u32))))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]

    #[test]
    fn values_and_statistics_are_read_back(
        numbers in numbers(),
        batch_rows in 300usize..3000,
        deltas: bool,
        compression in prop::sample::select(vec![Compression::Snappy, Compression::Zstd, Compression::Gzip, Compression::None]),
    ) {
        let (written, folder) = (batch(&numbers), tempfile::tempdir().unwrap());
        let path = folder.path().join("out.parquet");
        let format = Arc::new(ParquetFormat::new(&written.schema(), compression, deltas).unwrap());
        let mut writer = format.clone().start(Box::new(LocalOutput::create(&path, None).unwrap())).unwrap();
        let rows = Rows::numbered(written.columns().to_vec(), numbers.len(), Place(1));
        for start in (0..rows.len()).step_by(batch_rows) {
            writer.write(format.encode(rows.slice(start, batch_rows.min(rows.len() - start))).unwrap().piece).unwrap();
        }
        writer.finish().unwrap().finish().unwrap().publish().unwrap();

        let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap();
        let (schema, groups) = (reader.schema().clone(), reader.metadata().row_groups().to_vec());
        let orders = reader.metadata().file_metadata().column_orders().unwrap();
        prop_assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))));
        let read = concat_batches(&schema, &reader.build().unwrap().map(Result::unwrap).collect::<Vec<_>>()).unwrap();
        for (read, written) in read.columns().iter().zip(written.columns()) {
            prop_assert_eq!(&cast(read, written.data_type()).unwrap(), written);
        }
        if let Some(group) = groups.first() {
            let Some(Statistics::Int64(longs)) = group.column(0).statistics() else { panic!("no statistics") };
            prop_assert_eq!((longs.min_opt(), longs.max_opt()), (numbers.iter().flatten().min(), numbers.iter().flatten().max()));
            let Some(Statistics::Boolean(flags)) = group.column(4).statistics() else { panic!("no statistics") };
            let signs = [longs.min_opt(), longs.max_opt()].map(|end| end.map(|end| *end > 0));
            prop_assert_eq!([flags.min_opt().copied(), flags.max_opt().copied()], signs);
            let Some(Statistics::Int64(unsigned)) = group.column(6).statistics() else { panic!("no statistics") };
            let all = || numbers.iter().flatten();
            prop_assert_eq!(unsigned.min_opt(), all().min_by_key(|number| number.cast_unsigned()));
            prop_assert_eq!(unsigned.max_opt(), all().max_by_key(|number| number.cast_unsigned()));
            let (Some(Statistics::Float(floats)), Some(Statistics::Int32(counts))) = (group.column(8).statistics(), group.column(9).statistics()) else { panic!("no statistics") };
            let each = || all().map(|number| f32::from_bits(*number as u32));
            let known = || each().take(if each().any(f32::is_nan) { 0 } else { usize::MAX });
            let ends = [known().reduce(f32::min).map(|least| if least == 0.0 { -0.0 } else { least }), known().reduce(f32::max).map(|most| most + 0.0)];
            prop_assert_eq!([floats.min_opt(), floats.max_opt()].map(|end| end.map(|end| end.to_bits())), ends.map(|end| end.map(f32::to_bits)));
            let ends = [counts.min_opt(), counts.max_opt()].map(|end| end.map(|end| end.cast_unsigned()));
            prop_assert_eq!(ends, [all().map(|number| *number as u32).min(), all().map(|number| *number as u32).max()]);
            let (stored, ends) = (group.column(7).statistics().unwrap(), [all().min(), all().max()]);
            let ends = ends.map(|end| end.map(|end| wide(*end).to_be_bytes()[5..].to_vec()));
            prop_assert_eq!([stored.min_bytes_opt(), stored.max_bytes_opt()].map(|end| end.map(<[u8]>::to_vec)), ends);
            let (texts, range) = (written.column(5).as_string_view(), group.column(5).statistics().unwrap());
            prop_assert_eq!(range.null_count_opt(), Some(texts.null_count() as u64));
            for text in texts.iter().flatten() {
                prop_assert!((range.min_bytes_opt().unwrap()..=range.max_bytes_opt().unwrap()).contains(&text.as_bytes()));
            }
        }
    }
}
