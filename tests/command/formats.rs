use crate::harness::{Sandbox, assert_keys, gzip, lines, zstd};

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn lines_however_they_were_saved() {
    let text = "a\né\n";
    let saved = [
        b"a\r\n\r\n\xc3\xa9".to_vec(),
        "a\ré\r".into(),
        "\u{feff}a\né\n".into(),
        utf16("a\r\né\r\n", u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
        [gzip("a\n"), gzip("é\n")].concat(),
        [zstd("a"), zstd("\né")].concat(),
        gzip(utf16(text, u16::to_le_bytes)),
        zstd(gzip("\u{feff}a\né")),
    ];
    saved.iter().for_each(|input| assert_keys("", input, &["a", "é"]));
    assert_keys("", "(\nP\nB", &["(", "P", "B"]);
    assert_keys(" -f 2", "x\ta\ty\r\nx\té\r\nx\n", &["a", "é"]);
    assert_keys(" -f 2 -d ::", "x::a:b::y\n", &["a:b"]);
}

#[test]
fn joined_files_lose_no_key_to_their_marks() {
    assert_keys("", "\u{feff}a\n\u{feff}b\n", &["a", "b"]);
    assert_keys(
        "",
        [utf16("a\n", u16::to_le_bytes), utf16("b\n", u16::to_le_bytes)].concat(),
        &["a", "b"],
    );
    assert_keys(" -f 1", [gzip("\u{feff}a\t1\n"), gzip("\u{feff}b\t2\n")].concat(), &["a", "b"]);
    assert_keys(" --json k", "\u{feff}{\"k\":\"a\"}\n\u{feff}{\"k\":\"b\"}\n", &["a", "b"]);
    assert_keys(" --csv k", "\u{feff}k\na\n\u{feff}\"k\"\nb\n", &["a", "b"]);
}

#[test]
fn zeros_after_and_between_gzip_members_are_padding() {
    assert_keys("", [gzip("a\n"), vec![0; 512]].concat(), &["a"]);
    assert_keys("", [gzip("a\n"), vec![0; 300_000], gzip("b\n")].concat(), &["a", "b"]);
    let garbage = [gzip("a\n"), vec![0; 512], b"b and more text\n".to_vec()].concat();
    Sandbox::new().run("dedup", garbage).exits(2, &["gzip data"]);
}

#[test]
fn the_hole_that_truncation_leaves_is_skipped() {
    let hole = zstd(vec![0; 1 << 20]).repeat(300);
    assert_keys("", [&hole[..], &zstd("a\n"), &hole, &zstd("b\n")].concat(), &["a", "b"]);
    let holed =
        |first: &str, second: &str| format!("\0\0\0{first}\n{}{second}\n", "\0".repeat(4_096));
    assert_keys(" --json k", holed("{\"k\":\"a\"}", "{\"k\":\"b\"}"), &["a", "b"]);
    assert_keys(" --csv k", holed("k,v\na,1", "b,2"), &["a", "b"]);
    assert_eq!(Sandbox::new().run("dedup", "a\n\0a\n").ok(), "a\n\0a\n");
}

#[test]
fn an_archive_is_read_rightly_or_refused_by_name() {
    for first in 0x50..=0x5f {
        assert_keys(
            "",
            [&[first, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, b'\n', 1][..], &zstd("a\n")].concat(),
            &["a"],
        );
    }
    let mut tar = vec![0; 2_048];
    tar[..4].copy_from_slice(b"list");
    tar[257..262].copy_from_slice(b"ustar");
    tar[512..516].copy_from_slice(b"a\nb\n");
    let sandbox = Sandbox::new();
    for (flags, input, name) in [
        ("", &gzip(&tar)[..], "tar"),
        (" -z", &tar, "tar"),
        ("", b"\x5d\0\0\x80\0\xff\xff\n", "lzma"),
        ("", b"7z\xbc\xaf\x27\x1c\0\x04", "7z"),
        ("", b"\x1f\x9d\x90a\n", "compress"),
        ("", b"SQLite format 3\0", "sqlite"),
        (" -z", b"\xff\xfeab\0cd\0", "UTF-16"),
        ("", b"\xff\xfea\0\n\0\0\xd8\n\0", "UTF-16"),
    ] {
        sandbox.run(&format!("build -o f{flags}"), input).exits(2, &[name]);
    }
    for key in ["CWS-1", "070701", "MZ\x01x", "BZh", "%!"] {
        assert_keys("", format!("{key}\nb\n"), &[key, "b"]);
    }
}

#[test]
fn a_long_input_that_changes_its_line_ending_is_refused() {
    let input = format!("{}b\nc\n", "a\r".repeat(3_000_000));
    Sandbox::new().run("dedup", input).exits(2, &["CR", "LF"]);
}

#[test]
fn a_key_of_another_kind_is_a_malformed_record() {
    let sandbox = Sandbox::new();
    let journal = "{\"m\":\"up\"}\n{\"m\":[27,104]}\n";
    sandbox.run("build -o f --json m", journal).exits(2, &["line 2", "structured"]);
    assert_keys(" --json m --skip-malformed -j 8", journal.repeat(50_000), &["up"]);
    sandbox.run("build -o f -n 9", "a\n").ok();
    sandbox.run("add f --json m", "{\"m\":[27]}\n").exits(2, &["line 1", "holds text keys"]);
    let odd_first = "{\"m\":[27]}\n{\"m\":\"up\"}\n{\"m\":\"down\"}\n";
    sandbox.run("build -o f --json m --skip-malformed", odd_first).exits(2, &["first key decides"]);
}

#[test]
fn csv_however_it_was_saved() {
    for input in [
        "id,email\n1,a\n2,b\n",
        "\u{feff}Email ; ID\r\na;1,5\r\n;\r\n\r\nb;2",
        "id\t\"EMAIL\"\r1\t\"a\"\r2\tb\r",
        "Export, all users\n\nid,email,,\n1,a,,\n2,b\n3,\n",
        "Email\nid,email\n1,a\n2,b\n",
        "sep=;\nid;email\n1;a\n2;b\n",
        "id, email\n\"1,2\", \"a\"\n2, b\n",
        "email\na\n\"b\"\n",
        "Email,email\nx,a\nx,b\n",
        "note,email\n5\" disk,a\n\"two\nlines\",b\n",
    ] {
        assert_keys(" --csv email", input, &["a", "b"]);
    }
    assert_keys(
        " --csv k",
        "k,v\n\"say \"\"hi\"\"\",1\n\"x,\r\ny\",2\n\"Al\" Y,3\n",
        &["say \"hi\"", "x,\r\ny", "\"Al\" Y"],
    );
    assert_keys(" --csv k", "k\n1,5\n", &["1,5"]);
}

#[test]
fn json_fields_are_their_text() {
    let records = r#"{"log": {"level": "a"}}
{"log.level": "b\u00e9\n"}
{"log": {"level": "no"}, "log.level": 1.10, "other": NaN}

{"lo\u0067": {"level": 123456789012345678901234567890}}
{"log": {"level": true}, "level": "no", "x": {"log": {"level": "no"}}}
{"log": {"level": "a"}, "cut": "\ud83d"}
{"log": {"level": ""}}
{"log": "no"}"#;
    assert_keys(
        " --json log.level",
        records,
        &["a", "bé\n", "1.10", "123456789012345678901234567890", "true"],
    );
    assert_keys(" --json id", r#"{"m": "x\ud83d", "id": "\ud83d\ude00"}"#, &["😀"]);
    assert_keys(" --json a.1.b", r#"{"a": [{"b": 1}, {"b": 2}]}"#, &["2"]);
}

#[test]
fn each_file_has_its_own_header_and_mark() {
    let sandbox = Sandbox::new();
    sandbox.write("1.csv", "\u{feff}id,email\n1,a");
    sandbox.write("2.csv.gz", gzip("\u{feff}ID,Email\n2,b\n1,a\n"));
    sandbox.write("swapped.csv", "email;id\nc;3\n");
    sandbox.write("empty.csv", "");
    sandbox.run("build -o f --csv email 1.csv empty.csv 2.csv.gz swapped.csv", "").ok();
    assert_eq!(sandbox.run("query f", "a\nb\nc\nemail\n").ok(), "a\nb\nc\n");
    assert_eq!(sandbox.run("dedup --csv email 1.csv 2.csv.gz", "").ok(), "id,email\n1,a\n2,b\n");
    sandbox.run("query f --csv email 1.csv swapped.csv", "").exits(2, &["swapped.csv", "columns"]);
    sandbox.run("dedup --csv email 1.csv swapped.csv", "").exits(2, &["swapped.csv", "columns"]);
}

#[test]
fn faults_name_the_file_the_line_and_the_cause_and_leave_the_target() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f -n 1M", "a\n").ok();
    let before = sandbox.read("f");
    let cut = |mut bytes: Vec<u8>| bytes.drain(..bytes.len() - 3).collect();
    let late_row = format!("k,v\n\"a\nb\",1\n{}1,2,3\n", lines(0..100_000));
    let deep = format!("{{\"k\":{}{}}}\n", "[".repeat(100_000), "]".repeat(100_000));
    let cases: [(&str, Vec<u8>, &[&str]); 18] = [
        (
            " --csv 1",
            b"id,name\n3,cy\n1,ada\n4,di\n".into(),
            &["no column \"1\"; the header has id, name"],
        ),
        (" --csv id", b"id,n\r1,\"abc\r2,x\r3,\"def\"\r4,y\r".into(), &["line 2", "quote"]),
        (" --json id", b"{\"id\":1,\"m\":\"cut\n".into(), &["line 1", "JSON"]),
        ("", b"BZh11AY&SY\0".into(), &["bzip2"]),
        (" --csv k", format!("k,v\n{}\n", ",".repeat(5_000_000)).into(), &["line 2", "cells"]),
        ("", cut(gzip(lines(0..1_000))), &["gzip data is cut short"]),
        ("", cut(zstd(lines(0..1_000))), &["zstd data is cut short"]),
        ("", b"\xfd7zXZ\0\0".into(), &["xz"]),
        (" --csv k", b"k,v\n1,2\n\"3,4\n5,6\n".into(), &["line 3", "never closed"]),
        (" --csv k", b"k,v\n\"3,4\n\"5\",6\n".into(), &["line 2", "quote"]),
        (" --csv k", b"\"k,v\n1,2\n".into(), &["quote"]),
        (" --csv k", late_row.into(), &["line 100004", "3 cells"]),
        (
            " --csv emial",
            b"id,email,created\n1,a,b\n".into(),
            &["no column \"emial\"; the header has id, email, created"],
        ),
        (" --csv k", b"k,k\n1,2\n".into(), &["more than one"]),
        (
            " --json client.pi",
            b"{\"client\":{\"ip\":1},\"t\":2}\n".into(),
            &["\"client.pi\"", "client.ip, t"],
        ),
        (" --json k", b"{\"k\":1}\n{\"k\":2,\"cut\n".into(), &["line 2", "JSON"]),
        (" --json k", deep.into(), &["line 1", "recursion"]),
        (" -f 3", b"a\tb\n".into(), &["\"3\"", "2 when split"]),
    ];
    for (options, input, words) in cases {
        sandbox.write("input", input);
        for subcommand in ["build -o f", "add f"] {
            sandbox
                .run(&format!("{subcommand} input{options}"), "")
                .exits(2, &[&["input: "], words].concat());
        }
    }
    assert!(sandbox.read("f") == before);
    assert_eq!(sandbox.files(), ["f", "input"]);

    let records = "{\"k\":\"b\"}\noops\n";
    sandbox
        .run("add f --json k --skip-malformed", records)
        .exits(0, &["1 of 2 records had no key"]);
    assert_eq!(
        sandbox.run("query f --json k --quiet --skip-malformed", records).ok(),
        "{\"k\":\"b\"}\n"
    );
    sandbox.run("query f --json k", "plain\n").exits(2, &["line 1", "JSON"]);
}

#[test]
fn a_record_over_the_limit_is_refused() {
    let sandbox = Sandbox::new();
    let mebibyte = zstd(vec![b'x'; 1 << 20]);
    sandbox.write("bomb", [zstd("a\nb\n"), mebibyte.repeat(10_000)].concat());
    sandbox.run("build -o f bomb", "").exits(2, &["bomb: line 3", "256 MiB"]);
    assert_eq!(sandbox.files(), ["bomb"]);
}
