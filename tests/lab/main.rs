//! What the lab shows from measurement, through its public API.
#![cfg(feature = "lab")]

#[cfg(feature = "cli")]
mod command;

use std::sync::LazyLock;

use bloomline::lab::{
    ClassicFilter, Configuration, Filter, Flaw, Hash, HashFunction, KeySet, Lab, Layout, Report,
    Sampler, Scheme, Verdict,
};
use bloomline::{BloomFilter, Normalization, SimdLevel};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

fn ids(count: u32) -> impl Iterator<Item = String> + Clone {
    (0..count).map(|id| format!("id{id}"))
}

/// A lab that does as little as it can, for a test to add to.
fn bare_lab() -> Lab {
    Lab {
        hashes: vec![Hash::Xxh3],
        layouts: Vec::new(),
        rates: vec![1e-2],
        probes: 100_000,
        large_table_bytes: 1 << 20,
    }
}

fn run(lab: Lab, keys: impl Iterator<Item = String>) -> Report {
    lab.run(&[KeySet::new("ids", keys).unwrap()]).unwrap()
}

/// Every layout, at a rate that its probes resolve and at one that they do not.
static LAYOUTS: LazyLock<Report> = LazyLock::new(|| {
    let (layouts, rates) = (Layout::ALL.to_vec(), vec![1e-7, 1e-2]);
    run(Lab { layouts, rates, probes: 600_000, ..bare_lab() }, ids(200_000))
});

fn configuration(layout: Layout, rate: f64) -> &'static Configuration {
    let mut all = LAYOUTS.configurations.iter();
    all.find(|one| one.layout == layout && one.target_rate == rate).unwrap()
}

struct Custom(&'static str, fn(&[u8], u64) -> u128);

impl HashFunction for Custom {
    fn name(&self) -> &str {
        self.0
    }

    fn hash(&self, key: &[u8], seed: u64) -> u128 {
        (self.1)(key, seed)
    }
}

#[test]
fn every_layout_finds_its_keys_singly_and_in_batches() {
    let keys: Vec<String> = ids(5_000).collect();
    let keys: Vec<&[u8]> = keys.iter().map(String::as_bytes).collect();
    let mut filters: Vec<Box<dyn Filter>> = vec![Box::new(BloomFilter::new(2_500, 1e-2).unwrap())];
    for hash in [Hash::Xxh3, Hash::City] {
        filters.extend(Layout::ALL.iter().map(|layout| layout.build(2_500, 1e-2, &hash).unwrap()));
    }
    // These are large enough to be prefetched.
    let large = |layout: &Layout| layout.build(1_000_000, 1e-2, &Hash::Xxh3).unwrap();
    filters.extend(Layout::ALL.iter().map(large));
    for mut filter in filters {
        filter.insert_batch(&keys[..2_400]);
        keys[2_400..2_500].iter().for_each(|key| filter.insert(key));
        let mut found = vec![true; keys.len()];
        filter.contains_batch(&keys, &mut found);
        assert!(found[..2_500].iter().all(|&found| found));
        assert!(found[2_500..].iter().filter(|&&found| found).count() < 50);
        assert!(keys.iter().zip(found).all(|(key, found)| filter.contains(key) == found));
    }
}

#[test]
fn double_hashing_matches_independent_hashes_and_the_classic_formula() {
    for scheme in [Scheme::Independent, Scheme::Double, Scheme::Enhanced] {
        let classic = configuration(Layout::Classic(scheme), 1e-2);
        let k = f64::from(classic.bits_set);
        let formula = (1.0 - (-k / classic.bits_per_key).exp()).powf(k);
        assert!((classic.rate.model / formula - 1.0).abs() < 1e-9);
        // 4,000 false positives have a deviation of 1.6%.
        let ratio = classic.rate.measured.unwrap() / formula;
        assert!((ratio - 1.0).abs() < 0.06, "{scheme:?}: {ratio}");
    }
}

#[test]
fn blocked_layouts_follow_their_models() {
    for layout in [
        Layout::Register,
        Layout::Split256,
        Layout::Split512,
        Layout::BlockFree,
        Layout::Engine,
        Layout::Paged,
        Layout::BinaryFuse,
        Layout::Compact,
    ] {
        let rate = configuration(layout, 1e-2).rate;
        let ratio = rate.measured.unwrap() / rate.model;
        assert!((ratio - 1.0).abs() < 0.08 && rate.model <= 1e-2, "{layout}: {rate:?}");
    }
}

#[test]
fn double_hashing_fails_inside_a_block_at_low_rates() {
    let double = configuration(Layout::BlockDouble, 1e-7).rate;
    assert_eq!(double.verdict, Verdict::Above);
    assert!(double.interval.0 > 100.0 * double.model, "{double:?}");
    assert!(configuration(Layout::BlockFree, 1e-7).rate.interval.1 < double.interval.0);
}

#[test]
fn sweeps_follow_k_and_load() {
    let classic = Layout::Classic(Scheme::Double);
    for sweeps in [&LAYOUTS.rate_by_probes, &LAYOUTS.rate_by_load] {
        let points = &sweeps.iter().find(|sweep| sweep.layout == classic).unwrap().points;
        assert!(points.iter().all(|(_, rate)| rate.verdict != Verdict::Above), "{points:?}");
        let measured = points.iter().filter_map(|(_, rate)| rate.measured);
        let (least, most) = (measured.clone().fold(1.0, f64::min), measured.fold(0.0, f64::max));
        assert!(most > 20.0 * least, "{points:?}");
    }
}

#[test]
fn too_few_probes_are_said_and_not_shown_as_zero() {
    let rate = configuration(Layout::Classic(Scheme::Independent), 1e-7).rate;
    assert_eq!((rate.measured, rate.verdict), (None, Verdict::Unresolved));
    assert!(rate.interval.1 > 1e-6);
    for page in [LAYOUTS.to_string(), LAYOUTS.to_html()] {
        assert!(page.matches("unresolved").count() > 5 && !page.contains("0.00e0"));
        assert!(page.contains("register at 1e-7"));
    }
}

#[test]
fn the_engine_runs_at_each_c_and_its_default_at_each_level() {
    let of = |layout| {
        let all = LAYOUTS
            .configurations
            .iter()
            .filter(move |it| it.layout == layout && it.target_rate == 1e-7);
        all.map(|it| (it.lines_per_key, it.default, it.buildable)).collect::<Vec<_>>()
    };
    let (flat, levels) = (of(Layout::Engine), SimdLevel::supported().count());
    assert_eq!((flat.len(), flat.iter().filter(|it| it.0 == 3).count()), (3 + levels, levels));
    assert_eq!(flat.iter().filter(|it| it.1).collect::<Vec<_>>(), [&(3, true, true)]);
    // The large table of this run is too small for the engine to page it.
    assert_eq!(of(Layout::Paged), [2, 3, 4].map(|c| (c, false, false)));
    assert_eq!(LAYOUTS.smallest.as_ref().unwrap().build_flags, "--hash xxh3 -p 1e-7 --compact");
    let threads: Vec<_> = LAYOUTS.scaling.iter().map(|it| it.threads).collect();
    assert_eq!((threads[0], threads[threads.len() - 1]), (1, rayon::current_num_threads()));
}

#[test]
fn weak_hashes_are_flagged_and_xxh3_is_not() {
    let hashes = vec![
        Hash::Xxh3,
        Hash::Fnv1a,
        Hash::custom(Custom("sum", |key, _| key.iter().map(|&byte| u128::from(byte)).sum())),
        Hash::custom(Custom("h2 = h1", |key, seed| {
            u128::from(xxh3_64_with_seed(key, seed)) * (1 << 64 | 1)
        })),
        Hash::custom(Custom("h2 = rotated h1", |key, seed| {
            let h1 = xxh3_64_with_seed(key, seed);
            u128::from(h1) | u128::from(h1.rotate_left(45)) << 64
        })),
    ];
    let report = run(Lab { hashes, ..bare_lab() }, ids(3_000));
    let flaws: Vec<&[Flaw]> = report.hashes.iter().map(|hash| &hash.flaws[..]).collect();
    assert_eq!(flaws[0], []);
    assert!(flaws[1].contains(&Flaw::Avalanche));
    assert_eq!(
        flaws[2],
        [Flaw::Uniformity, Flaw::Avalanche, Flaw::Halves, Flaw::Collisions, Flaw::Rate]
    );
    assert_eq!(flaws[3], [Flaw::Halves, Flaw::Rate]);
    assert!(report.hashes[3].quality[0].halves.correlation > 0.999);
    assert!(flaws[4].contains(&Flaw::Halves));
    assert_eq!(report.recommendation.unwrap().hash, "xxh3");
}

#[test]
fn a_hash_that_cannot_be_stored_is_not_recommended() {
    let report = run(Lab { hashes: vec![Hash::Sha256], ..bare_lab() }, ids(500));
    assert!(report.hashes[0].flaws.is_empty() && report.recommendation.is_none());
    assert!(report.to_string().contains("No recommendation"));
}

#[test]
fn repeated_keys_change_no_statistic() {
    let repeated = ids(2_000).flat_map(|id| [id.clone(), "id0".into(), id]);
    let (plain, repeated) = (run(bare_lab(), ids(2_000)), run(bare_lab(), repeated));
    assert_eq!(plain.hashes[0].quality, repeated.hashes[0].quality);
    assert!(repeated.key_sets[0].origin.contains("4,000 repeated"));
}

#[test]
fn an_endless_input_is_sampled_and_says_so() {
    let keys = KeySet::new("counter", 0u64..).unwrap();
    let summary = keys.summary();
    assert!(summary.sampled && summary.distinct <= 1_000_000);
    assert!(summary.origin.starts_with("Sampled: the first"), "{}", summary.origin);
}

#[test]
fn the_sampler_normalises_and_counts_what_it_leaves_out() {
    let mut sampler = Sampler::new(Normalization { ignore_case: true, ..Default::default() });
    let keys = ids(150).chain(["ID7".into(), "x".repeat(5_000)]).map(Some).chain([None]);
    keys.for_each(|key| assert!(sampler.add(key).is_continue()));
    assert_eq!(
        sampler.finish("ids").unwrap().summary().origin,
        "All 153 records were read. Left out: 1 repeated, 1 with no key, 1 longer than 4096 bytes."
    );
}

#[test]
fn names_and_keys_stay_text() {
    const HOSTILE: &str = "<script>\x1b[2J";
    let keys = KeySet::new(HOSTILE, ids(200).map(|id| format!("{HOSTILE}{id}"))).unwrap();
    let hashes = vec![Hash::custom(Custom(HOSTILE, xxh3_128_with_seed))];
    let report = Lab { hashes, ..bare_lab() }.run(&[keys]).unwrap();
    let page = report.to_html();
    assert!(!page.contains("<script") && page.contains("&lt;script&gt;\\u{1b}[2Jid100"));
    assert!(!report.to_string().contains('\x1b'));
}

#[test]
fn bad_settings_are_errors() {
    let keys = [KeySet::new("ids", ids(100)).unwrap()];
    for lab in [
        Lab { hashes: Vec::new(), ..bare_lab() },
        Lab { rates: Vec::new(), ..bare_lab() },
        Lab { rates: vec![1e-2, f64::NAN], ..bare_lab() },
        Lab { rates: vec![1e-2, 2.0], ..bare_lab() },
        Lab { probes: 0, ..bare_lab() },
        Lab { large_table_bytes: 0, ..bare_lab() },
        Lab { large_table_bytes: u64::MAX, ..bare_lab() },
    ] {
        assert!(lab.run(&keys).is_err(), "{lab:?}");
    }
    assert!(bare_lab().run(&[]).is_err());
    assert!(KeySet::new("few", ids(99)).is_err());
    assert!(Layout::Register.build(1_000, 1e-9, &Hash::Xxh3).is_err());
    for (bits, probes) in [(0, 1), (64, 0), (64, 65), (u64::MAX, 1)] {
        assert!(ClassicFilter::new(bits, probes, Scheme::Double, Hash::Xxh3).is_err());
    }
}
