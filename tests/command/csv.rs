//! Headers, comments and quotes: the guesses that could cost a key or a row.

use crate::harness::{Sandbox, assert_keys};

fn rows(ids: std::ops::RangeInclusive<u32>) -> String {
    ids.map(|id| format!("{id},fine\n")).collect()
}

const ZEEK: &str =
    "#separator \\x09\n#path\tconn\n#fields\tts\tuid\thost\n#types\ttime\tstring\taddr\n";

#[test]
fn a_zeek_log_has_its_names_beside_their_own_columns() {
    let sandbox = Sandbox::new();
    let bare = "#fields\tts\tuid\thost\n1\tC1\th\n2\tC2\th\n";
    assert_eq!(sandbox.run("dedup --csv uid", bare).ok(), bare);

    let records = "1\tC1\t\"h\n2\t-\th\n3\t-\th\"\n4\t(empty)\th\n";
    let log = format!("{ZEEK}{records}5\tC1\th\n#close\tnow\n{ZEEK}6\tC2\th\n#close\tnow\n");
    let output = sandbox.run("dedup --csv uid", &log).exits(0, &["3 of", "had no key"]);
    assert_eq!(output, log.replace("5\tC1\th\n", ""));
    assert_keys(" --csv uid", &log, &["C1", "C2"]);
    sandbox.run("dedup --csv iud", &log).exits(2, &["the header has ts, uid, host"]);
    sandbox.run("dedup --csv uid", "#columns\tts\tuid\n1\tC1\n").exits(2, &["one name more"]);
}

#[test]
fn w3c_logs_are_read_with_tabs_spaces_or_commas() {
    for log in [
        "#Version: 1.0\n#Fields: date c-ip id\n2026-01-02\t192.0.2.1\tR1\n2026-01-02\t-\t-\n",
        "#Software: IIS\r\n#Fields: date agent id \r\n2026-01-02 \"a b\" R1 \r\n#Date: x\r\n#Fields: date agent id\r\n",
        "#Log-type: tracking\n#Fields: date-time,subject,id\n2026-01-02,\"a, b\",R1\n",
    ] {
        assert_keys(" --csv id", log, &["R1"]);
    }
}

#[test]
fn columns_that_change_inside_a_file_are_an_error() {
    let sandbox = Sandbox::new();
    for log in [
        "#Fields: a id\n1 x\n#Fields: id b c\nx 2 3\n",
        "a,id\n1,x\nid,a\nx,2\n",
        "a,id\n1,x\n\u{feff}\"id\",b\nx,2\n",
    ] {
        for subcommand in ["build -o f --skip-malformed", "dedup"] {
            let ran = sandbox.run(&format!("{subcommand} --csv id"), log);
            ran.exits(2, &["line 3", "columns change"]);
        }
    }
    assert_keys(" --csv id", "a,id\n1,x\n\u{feff}a,id\n2,y\n3,a\n", &["x", "y", "a"]);
}

#[test]
fn feeds_with_a_commented_header_give_their_values_without_quotes() {
    let banner = "########\n# Feed, daily | v2 #\n#\n".repeat(10);
    let feed = format!(
        "{banner}# \"seen\",\"tags\",\"hash\"\n\"2026\", \"a,b\", \"aaaa\"\n\"2026\",  \"c\", \"bb,bb\"\n# Entries: 2\n"
    );
    assert_keys(" --csv hash", &feed, &["aaaa", "bb,bb"]);
    assert_keys(" --csv seen", &feed, &["2026"]);
    assert_keys(" --csv id", "# id,url\n1,a\n#2,b\n", &["1", "#2"]);
    assert_keys(" --csv id", "# id, and other notes\nname,id\na,1\n", &["1"]);
    assert_keys(" --csv #", "#,name\n1,a\n", &["1"]);
    assert_keys(" --csv name", "# a remark\nname\n#a\n", &["#a"]);
}

#[test]
fn data_is_not_taken_for_a_title() {
    let sandbox = Sandbox::new();
    for (input, header) in [
        ("word\napple\nname\nfig\n", "the header has word"),
        (",word\n0,name\n1,fig\n", "the header has , word"),
        ("id,word\n#1,name\n", "the header has id, word"),
    ] {
        sandbox.run("dedup --csv name", input).exits(2, &[header, "empty row"]);
    }
    assert_keys(" --csv name", "Fruit\n\nname\nfig\n", &["fig"]);
}

#[test]
fn a_misspelt_column_among_long_rows_names_the_columns() {
    let input = format!("id,body\n{}", format!("1,{}\n", "x".repeat(100_000)).repeat(30));
    Sandbox::new().run("build -o f --csv idd", input).exits(2, &["the header has id, body"]);
}

#[test]
fn a_delimiter_can_be_named() {
    assert_keys(" --csv b -d :", "a:b\n1,2:x;y\n", &["x;y"]);
    assert_keys(" --csv b -d ;", "b;c,d,b\n1;2,3,4\n", &["1"]);
    let sandbox = Sandbox::new();
    sandbox.run("dedup --csv b", "a:b\n1:2\n").exits(2, &["with -d"]);
    sandbox.run("dedup --csv b -d ::", "a::b\n").exits(2, &["one byte"]);
}

#[test]
fn a_quote_whose_lines_look_like_rows_is_ambiguous() {
    let sandbox = Sandbox::new();
    let input = "id\tnote\n1\tx\n1\t\"open\n2\ty\n2\ty\n3\t36\"\n";
    sandbox.run("build -o f --csv id", input).exits(2, &["line 3", "--no-quotes"]);
    assert_eq!(sandbox.run("dedup --csv id", input).exits(0, &["1 malformed"]), input);
    assert_keys(" --csv id --no-quotes", input, &["1", "2", "3"]);
    assert_keys(" --csv id --skip-malformed", input, &["1", "2", "3"]);
    assert_keys(" --csv id --quotes", input, &["1"]);

    let with_short_row = format!("id,note\n0,\"open\n{}51\n52,36\"\n", rows(1..=50));
    sandbox.run("build -o f --csv id", with_short_row).exits(2, &["line 2", "--no-quotes"]);
}

#[test]
fn skipping_a_stray_quote_skips_one_line() {
    let sandbox = Sandbox::new();
    for (count, ending) in [(1_000, "\"ok\"\n"), (1_000, "ok\n"), (100_000, "\"o\nk\"\n")] {
        let last = count + 1;
        let input = format!("id,note\n0,\"oops\n{}{last},{ending}", rows(1..=count));
        let ran = sandbox.run("build -o f --csv id --skip-malformed", &input);
        ran.exits(0, &[&format!("1 of {} records had no key", last + 1)]);
        let ids = crate::harness::lines(0..=last.into());
        assert_eq!(sandbox.run("query f -c", ids).ok(), format!("{last}\n"));
        let repeated = format!("{input}5,again\n");
        assert!(sandbox.run("dedup --csv id --quiet", repeated).ok() == input);
    }
}

#[test]
fn the_lines_of_a_badly_quoted_cell_are_never_dropped() {
    let input = "id,note\n1,\"he said\n--\n--\n\"hi\" twice\"\n2,x\n";
    assert_eq!(Sandbox::new().run("dedup --csv id --quiet", input).ok(), input);
}

#[test]
fn a_hash_sign_neither_hides_a_row_nor_shifts_a_column() {
    assert_keys(" --csv id", "# sorted by host, id\nid,host\n1,a\n", &["1"]);
    assert_keys(" --csv user", "#channel,user,note\n#rust,ann\n# by bob, today\n", &["ann"]);
    assert_keys(" --csv name", "#,name,note\n1,ann\n", &["ann"]);
    let spaced = "# fields\tts\tuid\n1\tC1\n";
    Sandbox::new().run("dedup --csv uid", spaced).exits(2, &["one name more"]);
}

#[test]
fn a_stray_quote_joins_no_lines_of_a_web_log_or_after_a_comma_in_a_table() {
    for log in ["#Fields: id agent\n1 \"a\n#Date: x\n2 b\"\n", "id\tnote\n1\t\"a,\n2\tb\"\n"] {
        Sandbox::new().run("build -o f --csv id", log).exits(2, &["a quote opens", "--no-quotes"]);
    }
}

#[test]
fn text_with_control_bytes_is_no_archive() {
    for key in ["0707011\x01b", "CWS \x1b[0m"] {
        assert_keys("", format!("{key}\n"), &[key]);
    }
}
