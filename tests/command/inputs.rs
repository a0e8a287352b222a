//! Several inputs at once, folders, and plain files in ranges.

use std::io::Write;

use crate::harness::{Sandbox, assert_keys, gzip, lines, zstd};

fn xz(bytes: &str) -> Vec<u8> {
    liblzma::encode_all(bytes.as_bytes(), 1).unwrap()
}

fn bzip2(bytes: &str) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn xz_and_bzip2_are_read_to_their_last_stream_and_never_cut_in_silence() {
    for (name, compress) in [("xz", xz as fn(&str) -> Vec<u8>), ("bzip2", bzip2)] {
        let whole = [compress("a\nb\n"), compress("c\n")].concat();
        assert_keys("", &whole, &["a", "b", "c"]);
        Sandbox::new().run("build -o f", &whole[..whole.len() - 3]).exits(2, &[name, "cut short"]);
    }
    assert_keys("", "BZh9 is a word\n", &["BZh9 is a word"]);
}

#[test]
fn a_folder_is_its_files_in_the_order_of_their_names() {
    let sandbox = Sandbox::new();
    for folder in ["logs/b", "logs/.git", "empty"] {
        std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    sandbox.write("logs/c", "3\n");
    sandbox.write("logs/a.gz", gzip("1\n"));
    sandbox.write("logs/b/x", "2\n1\n");
    for skipped in ["logs/.a.crc", "logs/_SUCCESS", "logs/.git/HEAD"] {
        sandbox.write(skipped, "skipped\n");
    }
    assert_eq!(sandbox.run("dedup logs", "").ok(), "1\n2\n3\n");
    sandbox.run("dedup empty", "").exits(2, &["empty", "no files"]);
    sandbox.run("dedup logs --dropped logs/c", "").exits(2, &["is an input"]);
}

#[test]
fn output_and_the_first_error_are_in_the_order_of_the_inputs_at_any_thread_count() {
    let sandbox = Sandbox::new();
    let part =
        |index: u64| lines(index * 1_000_000..index * 1_000_000 + 150_000 / (1 + index * index));
    for index in 0..9 {
        let stored = [gzip(part(index)), part(index).into(), zstd(part(index))];
        sandbox.write(&index.to_string(), &stored[index as usize % 3]);
    }
    sandbox.write("cut", &gzip(part(0))[..10]);
    sandbox.write("also-cut", &gzip(part(0))[..11]);
    sandbox.run("build -o none", "").ok();
    let all: String = (0..9).map(part).collect();
    for threads in [1, 2, 7] {
        for job in ["dedup", "query none -v"] {
            let run = |files| sandbox.run(&format!("{job} -j {threads} {files}"), "");
            assert!(run("0 1 2 3 4 5 6 7 8").ok() == all);
            assert!(run("0 1 cut 2 also-cut").exits(2, &[": cut: "]) == part(0) + &part(1));
        }
    }
}

#[test]
fn a_file_that_is_read_in_ranges_gives_what_its_pipe_does() {
    let sandbox = Sandbox::new();
    let line = |n: usize| match n % 5_003 {
        0 => format!("{}\n", "x".repeat(n)),
        1 => "\n".into(),
        2 if n > 100_000 => format!("\u{feff}{n}\r\n"),
        _ => format!("{}\n", n % 150_000),
    };
    let text: String = (0..200_000).map(line).chain(["no ending".into()]).collect();
    sandbox.write("text", &text);
    assert!(sandbox.run("dedup text -j 3", "").ok() == sandbox.run("dedup -j 1", &text).ok());
    sandbox.write("numbers", lines(0..300_000) + "x\n");
    sandbox.run("build -o f --int numbers", "").exits(2, &["numbers", "line 300001"]);
}

#[test]
fn fields_are_read_as_the_types_that_the_filter_holds() {
    let (sandbox, mut filter) = (Sandbox::new(), bloomline::BloomFilter::new(9, 1e-9).unwrap());
    let (price, day) = (bloomline::Scaled::parse(b"1.5").unwrap(), std::time::UNIX_EPOCH);
    filter.insert((Some(7), "a", price, 0.1f32, true, day));
    filter.insert((None::<u8>, "b", price, 2.0, false, day));
    filter.save(sandbox.path("f")).unwrap();
    let rows = "007,a,1.50,0.1,True,1970-01-01\n,b,15e-1,2,f,1970-01-01 09:00:00+09\n";
    let run = |fields, rows: &str| sandbox.run(&format!("query f -d , -f {fields}"), rows);
    assert_eq!(run("1,2,3,4,5,6", &format!("8,a,1.5,0.1,true,1970-01-01\n{rows}")).ok(), rows);
    run("1,2,3,4,5,6", "7,a,1.5,0.1,true,0\n").exits(2, &["line 1", "not a date", "cast"]);
    run("1,2", rows).exits(2, &["(integer, text, decimal, float, boolean, time)", "2 fields"]);
}

#[test]
fn an_empty_field_or_a_float_matches_whatever_it_was_exported_from() {
    let (sandbox, mut filter) = (Sandbox::new(), bloomline::BloomFilter::new(9, 1e-9).unwrap());
    filter.extend([(Some(""), None, 0.5), (Some("a"), Some(""), f64::from(0.1f32))]);
    filter.save(sandbox.path("f")).unwrap();
    let (columns, rows) =
        ("--csv a --csv b --csv x --quiet", "a,b,x\n\"\",,0.5\na,,0.1\nb,b,0.2\n");
    sandbox.run(&format!("add f {columns}"), "a,b,x\nb,b,0.2\nc,c,0.123456789012\n").ok();
    assert_eq!(sandbox.run(&format!("query f {columns}"), rows).ok(), rows);
    assert!(bloomline::BloomFilter::load(sandbox.path("f")).unwrap().contains(("b", "b", 0.2)));
    filter.clear();
    filter.insert((1, "2", "3"));
    filter.save(sandbox.path("typed")).unwrap();
    sandbox.run("build -o shard -p 1e-9 -n 9 -f 1-3", "1\t2\t3\n").ok();
    sandbox
        .run("merge -o all typed shard", "")
        .exits(2, &["(integer, text, text)", "--like typed"]);
}

#[test]
fn a_folder_does_not_stand_for_the_file_that_the_run_writes() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("in")).unwrap();
    sandbox.write("in/keys", "a\n");
    for printed in ["a\n", ""] {
        assert_eq!(sandbox.run("dedup --state in/s in", "").ok(), printed);
    }
    std::fs::remove_file(sandbox.path("in/s")).unwrap();
    for arguments in ["build -o in/f in", "build -o in/f in", "add in/f in"] {
        sandbox.run(arguments, "").ok();
    }
    std::fs::remove_file(sandbox.path("in/keys")).unwrap();
    sandbox.run("add in/f in", "").exits(2, &["no file to read"]);
}
