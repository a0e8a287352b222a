//! Parquet inputs. The Python tests compare their keys with those of other programs.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int16Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::harness::{Sandbox, lines};

fn parquet(columns: &[(&str, ArrayRef)], codec: Compression) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns.iter().cloned()).unwrap();
    let properties =
        WriterProperties::builder().set_compression(codec).set_max_row_group_row_count(Some(700));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn ids(range: std::ops::Range<i64>, codec: Compression) -> Vec<u8> {
    parquet(&[("id", Arc::new(Int64Array::from_iter_values(range)))], codec)
}

#[test]
fn a_folder_in_every_codec_gives_the_keys_of_its_text_in_order() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("t")).unwrap();
    let codecs = ["uncompressed", "snappy", "gzip(1)", "zstd(1)", "lz4_raw", "lz4", "brotli(1)"];
    for (index, codec) in (0..).zip(codecs) {
        let file = ids(index * 2_000..(index + 1) * 2_000, codec.parse().unwrap());
        sandbox.write(&format!("t/part-{index}"), file);
    }
    for marker in ["t/_SUCCESS", "t/_metadata", "t/.part-0.crc"] {
        sandbox.write(marker, "no table");
    }
    sandbox.run("build -o text --int", lines(0..14_000)).ok();
    for threads in [1, 5] {
        sandbox.run(&format!("build -o f --parquet id t -j {threads}"), "").ok();
        assert!(sandbox.read("f") == sandbox.read("text"));
        let found = sandbox.run(&format!("query f --parquet ID t -j {threads}"), "").ok();
        assert!(found == lines(0..14_000));
    }
}

#[test]
fn columns_keep_their_types_and_nulls() {
    let sandbox = Sandbox::new();
    let (small, text) =
        (Int16Array::from(vec![Some(7), None]), StringArray::from(vec!["a\tb", "c"]));
    let columns = [("n", Arc::new(small) as ArrayRef), ("s", Arc::new(text))];
    sandbox.write("t", parquet(&columns, Compression::SNAPPY));
    sandbox.run("build -o rows -n 9 --parquet n --parquet s t", "").ok();
    let rows = bloomline::BloomFilter::load(sandbox.path("rows")).unwrap();
    assert!(rows.contains((7, "a\tb")) && rows.contains((None::<u8>, "c")));
    assert_eq!(sandbox.run("query rows --parquet n --parquet s t", "").ok(), "7\ta\\tb\n\tc\n");
    sandbox.run("query rows --parquet s --parquet n t", "").exits(2, &["t: ", "cast part 1"]);
    sandbox.run("build -o n -n 9 --parquet n t", "").exits(0, &["1 of 2 records had no key"]);
    sandbox.run("add n --parquet s t", "").exits(2, &["t: ", "integer"]);
}

#[test]
fn a_bad_file_is_named_and_nothing_is_written() {
    let (sandbox, good) = (Sandbox::new(), ids(0..2_000, Compression::SNAPPY));
    let one = |name, column: ArrayRef| parquet(&[(name, column)], Compression::SNAPPY);
    let mut damaged = good.clone();
    damaged[4..600].fill(0xA5);
    sandbox.write("good", &good);
    for (bad, cause) in [
        (good[..good.len() - 9].to_vec(), "cut short"),
        ([&good[..4], &good[900..]].concat(), "damaged"),
        (damaged, "damaged"),
        (b"id\n1\n".to_vec(), "not a Parquet file"),
        (one("key", Arc::new(Int64Array::from(vec![1]))), "no column \"id\"; the file has key"),
        (one("id", Arc::new(StringArray::from(vec!["1"]))), "text here but integer in good"),
    ] {
        sandbox.write("bad", bad);
        sandbox.run("build -o f --parquet id good bad good", "").exits(2, &[": bad: ", cause]);
        assert_eq!(sandbox.files(), ["bad", "good"]);
    }
    sandbox.run("build -o f good", "").exits(2, &["--parquet"]);
    sandbox.run("build -o f --parquet id", &good).exits(2, &["pipe"]);
}
