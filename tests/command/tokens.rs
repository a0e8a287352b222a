//! What `scan` finds, held to a naive scanner, to grep and to grepcidr.

use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bloomline::SimdLevel;
use fastrand::Rng;

use crate::harness::Sandbox;

/// Exact sets, and every substring of a line tried against the definitions in `docs/scan.md`.
#[derive(Default)]
struct Naive {
    ranges: Vec<(IpAddr, u32)>,
    domains: HashSet<String>,
    digests: HashSet<String>,
    emails: HashSet<String>,
    urls: HashSet<String>,
    words: HashSet<String>,
}

fn is_alphanumeric(character: char) -> bool {
    character.is_ascii_alphanumeric()
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_label(character: char) -> bool {
    is_alphanumeric(character) || "-_".contains(character)
}

impl Naive {
    fn has_address(&self, address: IpAddr) -> bool {
        self.ranges.iter().any(|&(network, prefix)| match (network, address.to_canonical()) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
            _ => false,
        })
    }

    fn finds(&self, before: &str, token: &str, after: &str) -> bool {
        let (lower, digit) = (token.to_ascii_lowercase(), |it: char| it.is_ascii_digit());
        let is_alone =
            |is_part: fn(char) -> bool| !before.ends_with(is_part) && !after.starts_with(is_part);
        let goes_on = |rest: &str, is_part: fn(char) -> bool| {
            rest.strip_prefix('.').is_some_and(|it| it.starts_with(is_part))
        };
        let rest = after.trim_start_matches(['-', '_']);
        let ends_name = !rest.starts_with(is_alphanumeric) && !goes_on(rest, is_label);

        let ipv4 = token.parse::<Ipv4Addr>().is_ok_and(|it| self.has_address(it.into()))
            && is_alone(is_alphanumeric)
            && !before.strip_suffix('.').is_some_and(|it| it.ends_with(digit))
            && !goes_on(after, digit);
        let ipv6 = token.parse::<Ipv6Addr>().is_ok_and(|it| self.has_address(it.into()))
            && is_alone(|it| is_alphanumeric(it) || it == ':')
            && !token.contains('.');
        let domain = self.domains.contains(&lower)
            && !before.trim_end_matches('-').ends_with(is_label)
            && ends_name;
        let digest = self.digests.contains(&lower) && is_alone(is_alphanumeric);
        let email = token.split_once('@').is_some_and(|(name, host)| {
            self.emails.contains(&format!("{name}@{}", host.to_ascii_lowercase()))
        }) && !before.trim_end_matches(['.', '%', '+', '-']).ends_with(is_label)
            && ends_name;
        let url = self.urls.contains(token) && (after.is_empty() || after.starts_with([' ', '"']));
        ipv4 || ipv6
            || domain
            || digest
            || email
            || url
            || (self.words.contains(token) && is_alone(is_word))
    }

    fn hits<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let places: Vec<_> = (0..=line.len()).filter(|&at| line.is_char_boundary(at)).collect();
        let spans =
            places.iter().flat_map(|&start| places.iter().rev().map(move |&end| (start, end)));
        spans
            .filter(|&(start, end)| start < end && end - start <= 64)
            .filter(|&(start, end)| self.finds(&line[..start], &line[start..end], &line[end..]))
            .map(|(start, end)| &line[start..end])
            .collect()
    }
}

/// Values from so small a space that lines often have listed ones, and near misses of them.
struct Values(Rng);

impl Values {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    fn ipv4(&mut self) -> Ipv4Addr {
        [(); 4].map(|()| [1, 10, 25, 255][self.0.usize(..4)]).into()
    }

    fn ipv6(&mut self) -> Ipv6Addr {
        let [a, b, c, d] = [(); 4].map(|()| [0, 1, 0xbeef][self.0.usize(..3)]);
        [0x2001, 0xdb8, a, 0, b, 0, c, d].into()
    }

    fn domain(&mut self) -> String {
        let labels = (0..self.0.usize(1..4)).map(|_| self.pick(&["a", "nota", "x-1", "7", "mail"]));
        format!("{}.{}", labels.collect::<Vec<_>>().join("."), self.pick(&["example", "test"]))
    }

    fn digest(&mut self) -> String {
        format!("{:016x}", self.0.u64(..9) * 0xabcdef01234567).repeat([2, 4][self.0.usize(..2)])
    }

    fn email(&mut self) -> String {
        format!(
            "{}@{}",
            self.pick(&["ops", "Ops", "a.ops", "b+c"]),
            self.pick(&["a.test", "b.test"])
        )
    }

    fn url(&mut self) -> String {
        format!("https://files.invalid/{}", self.pick(&["a", "A", "a/b", "a?b=1", "ab"]))
    }

    fn words(&mut self) -> String {
        let mut words = self.pick(&["req", "Req", "é9"]).to_owned();
        for _ in 0..self.0.usize(1..4) {
            words.extend([self.pick(&["-", "_", " ", "/"]), self.pick(&["g7", "zz"])]);
        }
        words
    }

    /// A list with entries of the kinds that are below `kinds`, and its exact sets.
    fn list(&mut self, kinds: std::ops::Range<u8>) -> (String, Naive) {
        let (mut lines, mut naive) = (String::new(), Naive::default());
        for _ in 0..30 {
            let mut range = |address: IpAddr, prefix: u32| {
                naive.ranges.push((address, prefix));
                format!("{address}/{prefix}")
            };
            let kept = |set: &mut HashSet<String>, entry: String| {
                set.insert(entry.clone());
                entry
            };
            lines += &match self.0.u8(kinds.clone()) {
                0 => range(self.ipv4().into(), [32, 32, 29, 24, 20][self.0.usize(..5)]),
                1 => range(self.ipv6().into(), [128, 128, 112, 97][self.0.usize(..4)]),
                2 => kept(&mut naive.domains, self.domain()),
                3 => kept(&mut naive.digests, self.digest()),
                4 => kept(&mut naive.emails, self.email()),
                5 => kept(&mut naive.urls, self.url()),
                _ => kept(&mut naive.words, self.words()),
            };
            lines.push('\n');
        }
        (lines, naive)
    }

    fn line(&mut self, marks: &[&str]) -> String {
        let mut line = String::new();
        for _ in 0..self.0.usize(..6) {
            let value = match self.0.u8(..8) {
                0 | 1 => self.ipv4().to_string(),
                2 if self.0.bool() => format!(" {} ", self.ipv6()),
                2 => format!(
                    "[{}]:443 ",
                    self.ipv6().segments().map(|it| format!("{it:04X}")).join(":")
                ),
                3 => self.domain(),
                4 => self.digest(),
                5 => self.email(),
                6 => format!("\"{}\"", self.url()),
                _ => self.words(),
            };
            let is_loud = self.0.u8(..5) == 0 && !value.contains("://");
            line += &if is_loud { value.to_ascii_uppercase() } else { value };
            line += self.pick(marks);
        }
        line
    }

    fn log(&mut self, lines: usize, marks: &[&str]) -> String {
        (0..lines).map(|_| self.line(marks) + "\n").collect()
    }
}

const MARKS: [&str; 14] = [" ", " ", " ", "=", ",", ".", "-", "_", "/", ":80 ", "", "x", "é", "; "];

#[test]
fn a_naive_scanner_finds_the_same_hits_at_any_level_and_thread_count() {
    for seed in 0..3 {
        let (sandbox, mut values) = (Sandbox::new(), Values(Rng::with_seed(seed)));
        let lists = [values.list(0..7), values.list(0..7)];
        sandbox.run("build --tokens -o 0", &lists[0].0).ok();
        sandbox.run("build --tokens --compact --hash murmur3 -o 1", &lists[1].0).ok();
        let (log, mut expected) = (values.log(500, &MARKS), BTreeSet::new());
        // Enough copies for several chunks.
        let copies = 20;
        for (number, line) in (1..).zip(log.lines()) {
            for (filter, (_, naive)) in lists.iter().enumerate() {
                for token in naive.hits(line) {
                    expected.extend(
                        (0..copies).map(|copy| {
                            (number + 500 * copy, token.to_owned(), filter.to_string())
                        }),
                    );
                }
            }
        }
        assert!(expected.len() > 2_000);
        sandbox.write("log", log.repeat(copies as usize));
        for (level, threads) in SimdLevel::supported().zip([1, 2, 7]) {
            let mut command =
                sandbox.command(&format!("scan 0 --filter 1 --jsonl log -j {threads}"));
            let output = command.env("BLOOMLINE_SIMD", level.name()).output().unwrap();
            let hit = |row: &str| {
                let row: serde_json::Value = serde_json::from_str(row).unwrap();
                let text = |name: &str| row[name].as_str().unwrap().to_owned();
                (row["line"].as_u64().unwrap(), text("token"), text("filter"))
            };
            let found: BTreeSet<_> =
                str::from_utf8(&output.stdout).unwrap().lines().map(hit).collect();
            if let Some(hit) = found.symmetric_difference(&expected).next() {
                let line = log.lines().nth((hit.0 as usize - 1) % 500).unwrap();
                panic!("{hit:?} in {line:?}: expected is {}", expected.contains(hit));
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn assert_agrees_with(peer: &str, kinds: std::ops::Range<u8>, marks: &[&str]) {
    for seed in 0..5 {
        let (sandbox, mut values) = (Sandbox::new(), Values(Rng::with_seed(seed)));
        let (list, _) = values.list(kinds.clone());
        sandbox.run("build --tokens -o f", &list).ok();
        sandbox.write("list", list);
        sandbox.write("log", values.log(3_000, marks));
        let theirs = sandbox.shell(&format!("LC_ALL=C.UTF-8 {peer} list log 2> /dev/null")).ok();
        let ours = sandbox.run("scan f log", "").ok();
        let [theirs, ours] = [&theirs, &ours].map(|it| it.lines().collect::<BTreeSet<_>>());
        assert!(theirs.len() > 30);
        assert_eq!(ours.symmetric_difference(&theirs).next(), None);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn words_select_the_lines_that_grep_does() {
    assert_agrees_with("grep -wFf", 6..7, &MARKS);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs grepcidr"]
fn addresses_select_the_lines_that_grepcidr_does() {
    assert_agrees_with("grepcidr -f", 0..2, &[" ", "=", ", ", " /", ":80 ", ";", "-"]);
}

#[test]
fn lists_are_read_as_they_are_published() {
    let digest = "d41d8cd98f00b204e9800998ecf8427e";
    for (entry, found, missed) in [
        ("192.0.2.0/24 ; SBL1", "from 192.000.002.007", "1192.0.2.7 192.0.2.7.1 192.0.3.7"),
        ("192.0.2.0/255.255.255.128", "::ffff:c000:201", "192.0.2.128"),
        ("192.0.2.3 - 192.0.2.9", "192.0.2.9", "192.0.2.2 192.0.2.10"),
        ("192.0.2.1:8080 # a server", "192.0.2.1:443", "192.0.2.10"),
        ("[2001:db8::1]:53", "ip:2001:DB8:0:0:0:0:0:1", "2001:db8::10 2001:db8::1:1"),
        ("0.0.0.0 a.example b.example", "B.example", "0.0.0.0 nota.example a.example.org"),
        ("127.0.0.1\tlocalhost\n::1 ip6-loopback\n*.a.example", "w.a.example.", "localhost ::1"),
        ("||a.example^", "<a.example>", "a.examples"),
        ("[Adblock Plus 2.0]\n! A title\n||a.example^$third-party", "a.example", "third-party"),
        ("||192.0.2.1^", "192.0.2.1", "192.0.2.10"),
        ("address=/a.example/0.0.0.0", "w.a.example", "0.0.0.0"),
        ("0.0.0.0 a[.]example", "a.example", "0.0.0.0"),
        ("192.0.2.5-9", "192.0.2.6", "192.0.2.10"),
        ("req-1 # leaked", "id=req-1", "leaked"),
        (
            "http://a.example/x,y",
            &format!("http://a.example/x,y{}", ",z".repeat(99)),
            "http://a.example/x",
        ),
        ("hxxps://A[.]example/Path", "(https://a.EXAMPLE/Path).", "https://a.example/path"),
        ("\u{feff}\"ops@a.example\"\r", "to=<ops@A.example>", "devops@a.example"),
        (&digest.to_uppercase(), &format!("0x{digest}.exe"), &format!("{digest}00")),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run("build --tokens -o f", format!("# a title\n\n{entry}\n")).ok();
        assert_eq!(
            sandbox.run("scan f", format!("{found}\n{missed}\n")).stdout(),
            format!("{found}\n"),
            "{entry}"
        );
    }
}

#[test]
fn an_escape_hides_no_token_but_a_word() {
    let sandbox = Sandbox::new();
    let tokens = ["192.0.2.1", "2001:db8::1", "a.example", "ops@b.test", &"c0".repeat(16)];
    let list = [b"# caf\xe9\nreq-1\ntemp.test\n", tokens.join("\n").as_bytes()].concat();
    sandbox.run("build --tokens -o f", list).ok();
    for escape in [r"\t", r"\x22", r"\u003c", "%20", "%2F%2f", "#012", "\x1b[1;31m", r"\033[0m"] {
        let log: String =
            tokens.iter().map(|token| format!("at{escape}{token}{escape}\n")).collect();
        let found = sandbox.run("scan f -o", format!("{log}{escape}req-1 {escape}nota.example\n"));
        assert_eq!(found.ok(), tokens.join("\n") + "\n", "{escape}");
    }
    assert_eq!(sandbox.run("scan f -o", r"C:\temp.test").ok(), "temp.test\n");
}

#[test]
fn an_entry_that_no_token_could_equal_is_malformed() {
    for (entry, why) in [
        ("192.0.2.0/33", "prefix length"),
        ("192.0.2.300", "over 255"),
        ("192.0.2.9-192.0.2.1", "lower address"),
        ("192.0.2.1,scanner,2027", "several columns"),
        ("Order #1234", "comment"),
        ("d41d8cd98f00b204e9800998ecf8427e:12", "-d : -f 1"),
        ("||a.example^$domain=b.example", "is no address"),
        ("-flag", "start and end"),
        ("a b c d e f g h i", "more than 8 words"),
    ] {
        let (sandbox, list) = (Sandbox::new(), format!("a.example\n\n{entry}\n"));
        sandbox.run("build --tokens -o f", &list).exits(2, &["line 3", entry, why]);
        sandbox.run("build --tokens -o f --skip-malformed", &list).exits(0, &["1 malformed"]);
        assert_eq!(sandbox.info("f")["tokens"], "domains");
    }
}
