//! The library's files, read by our decoder.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;

use super::batches::Batches;
use super::flat::FlatColumn;
use super::stored::StoredGroup;
use super::unpacked::GroupPages;
use crate::file::storage::Blob;
use crate::parallel::guarded;

/// Stretches that differ in how many values and nulls they have, so that runs of every kind and width occur.
fn table() -> impl Strategy<Value = RecordBatch> {
    let stretch = (1usize..700, 0u32..12, 0u64..4, any::<u64>()).prop_map(|(rows, bits, null_share, mut state)| {
        let mut next = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            state >> 33
        };
        (0..rows).map(|_| (next() % 3 >= null_share).then(|| next() as i64 % (1 << bits) - 9)).collect::<Vec<_>>()
    });
    prop::collection::vec(stretch, 1..4).prop_map(|stretches| {
        let numbers = Int64Array::from(stretches.concat());
        let text = |number: i64| format!("{}{number}", "値".repeat(number.unsigned_abs() as usize % 50));
        let texts = StringViewArray::from_iter(numbers.iter().map(|number| number.map(text)));
        let as_type = |data_type| cast(&numbers, &data_type).unwrap();
        let required = Int64Array::from_iter_values(numbers.iter().map(|number| number.unwrap_or(i64::MIN)));
        RecordBatch::try_from_iter_with_nullable([
            ("text", Arc::new(texts) as ArrayRef, true),
            ("long", as_type(DataType::Int64), true),
            ("int", as_type(DataType::Int32), true),
            ("double", as_type(DataType::Float64), true),
            ("required", Arc::new(required), false),
        ])
        .unwrap()
    })
}

fn layout(compression: Compression) -> impl Strategy<Value = WriterProperties> {
    let version = prop::sample::select(vec![WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]);
    (version, any::<bool>(), 100usize..9000, 1usize..900).prop_map(move |(version, has_dictionary, bytes, rows)| {
        WriterProperties::builder()
            .set_writer_version(version)
            .set_compression(compression)
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_enabled(has_dictionary)
            .set_dictionary_page_size_limit(bytes)
            .set_data_page_row_count_limit(rows)
            .set_write_batch_size(rows)
            .build()
    })
}

fn written(table: &RecordBatch, layout: WriterProperties) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), table.schema(), Some(layout)).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

fn pages(file: &Bytes, metadata: ArrowReaderMetadata) -> GroupPages {
    let stored = StoredGroup::new(&Blob::Held(file.clone()), metadata.metadata().row_group(0).columns().iter());
    GroupPages::new(stored.unwrap(), metadata, 0)
}

fn flat(file: &Bytes, column: usize, stays_coded: bool) -> FlatColumn {
    let pages = pages(file, ArrowReaderMetadata::load(file, Default::default()).unwrap());
    let data_type = pages.metadata.schema().field(column).data_type();
    FlatColumn::new(pages.group().column(column), data_type, stays_coded, || pages.of_leaf(column).ok()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, ..crate::seeded() })]

    #[test]
    fn any_stretch_of_a_flat_column_is_read(
        table in table(),
        layout in layout(Compression::SNAPPY),
        first: prop::sample::Index,
        batch_rows in 1usize..800,
        stays_coded: bool,
    ) {
        let (file, rows) = (written(&table, layout).into(), table.num_rows());
        for (index, whole) in table.columns().iter().enumerate() {
            let mut column = flat(&file, index, stays_coded);
            column.skip(first.index(rows)).unwrap();
            for start in (first.index(rows)..rows).step_by(batch_rows) {
                let expected = whole.slice(start, batch_rows.min(rows - start));
                let read = column.read(expected.len()).unwrap();
                read.to_data().validate_full().unwrap();
                prop_assert_eq!(&cast(&read, whole.data_type()).unwrap(), &expected);
            }
            prop_assert!(column.read(1).is_none());
        }
    }

    #[test]
    fn a_damaged_column_is_refused_or_read_as_the_library_does(
        table in table(),
        layout in layout(Compression::UNCOMPRESSED),
        damage: [(prop::sample::Index, u8); 5],
    ) {
        let mut file = written(&table, layout);
        let metadata = ArrowReaderMetadata::load(&Bytes::from(file.clone()), Default::default()).unwrap();
        for (chunk, (at, byte)) in metadata.metadata().row_group(0).columns().iter().zip(damage) {
            let (start, length) = chunk.byte_range();
            file[start as usize + at.index(length as usize)] = byte;
        }
        let (file, rows) = (Bytes::from(file), table.num_rows());
        for index in 0..table.num_columns() {
            // The library panics on some page headers.
            let Ok(Some(read)) = guarded(|| Ok(flat(&file, index, false).read(rows))) else { continue };
            read.to_data().validate_full().unwrap();
            let library = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap().with_batch_size(rows);
            let mask = parquet::arrow::ProjectionMask::roots(library.parquet_schema(), [index]);
            let expected = library.with_projection(mask).build().unwrap().next().unwrap().unwrap();
            prop_assert_eq!(&read, expected.column(0));
        }
    }
}

#[test]
fn the_library_takes_over_at_a_page_whose_encoding_the_footer_leaves_out() {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..900));
    let table = RecordBatch::try_from_iter([("a", numbers.clone()), ("b", numbers.clone())]).unwrap();
    let layout = WriterProperties::builder()
        .set_column_encoding("b".into(), Encoding::DELTA_BINARY_PACKED)
        .set_dictionary_page_size_limit(2000)
        .set_write_batch_size(100);
    let file = Bytes::from(written(&table, layout.build()));
    let stored = ArrowReaderMetadata::load(&file, Default::default()).unwrap();
    let mut group = stored.metadata().row_group(0).clone();
    let chunk = &mut group.columns_mut()[1];
    *chunk = chunk.clone().into_builder().set_encodings(vec![Encoding::RLE_DICTIONARY]).build().unwrap();
    let metadata = stored.metadata().as_ref().clone().into_builder().set_row_groups(vec![group]).build();
    let pages = pages(&file, ArrowReaderMetadata::try_new(metadata.into(), Default::default()).unwrap());

    let read: Vec<_> = Batches::new(pages, &[0, 1], &[], 50..900, 170).map(|batch| batch.unwrap().1).collect();
    let expected: Vec<_> = (50..900).step_by(170).map(|start| vec![numbers.slice(start, 170); 2]).collect();
    assert_eq!(read, expected);
}
