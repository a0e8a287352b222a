//! Each plot of the page, as series for a chart.

use plotters::style::RGBColor;

use super::chart::{INK, Mark, Scale, Series, WIDE, chart, chart_of_size};
use super::{Configuration, HashReport, Sweep, pareto_front};
use crate::lab::measure::INPUT_BITS;
use crate::lab::{Avalanche, Layout, Rate, Speed, Uniformity};

/// In the order of [`Layout::ALL`].
const PALETTE: [RGBColor; 12] = [
    RGBColor(0x33, 0x22, 0x88),
    RGBColor(0x56, 0xB4, 0xE9),
    RGBColor(0xAA, 0x44, 0x99),
    RGBColor(0x99, 0x99, 0x33),
    RGBColor(0xE6, 0x9F, 0x00),
    RGBColor(0x8C, 0x56, 0x4B),
    RGBColor(0x00, 0x72, 0xB2),
    RGBColor(0xD5, 0x3E, 0x00),
    ACCENT,
    RGBColor(0x66, 0xCC, 0x66),
    RGBColor(0xEE, 0x77, 0xAA),
    INK,
];
const ACCENT: RGBColor = RGBColor(0x00, 0x8A, 0x64);
const SLATE: RGBColor = RGBColor(0x59, 0x63, 0x6E);
const GREY: RGBColor = RGBColor(0x9A, 0xA3, 0xAD);

/// The heat map's shades: flips in these percentages of keys. It leaves the middle blank.
const SHADES: [(u8, u8, RGBColor); 6] = [
    (0, 10, RGBColor(0x21, 0x66, 0xAC)),
    (11, 40, RGBColor(0x67, 0xA9, 0xCF)),
    (41, 48, RGBColor(0xC6, 0xDF, 0xEE)),
    (52, 59, RGBColor(0xFB, 0xD2, 0xBB)),
    (60, 89, RGBColor(0xEF, 0x8A, 0x62)),
    (90, 100, RGBColor(0xB2, 0x18, 0x2B)),
];

fn colour_of(layout: Layout) -> RGBColor {
    PALETTE[Layout::ALL.iter().position(|&known| known == layout).unwrap_or(0)]
}

/// Size against one time out of cache, for the configurations of one rate at the level `simd`.
pub(super) fn space_against_speed(
    rivals: &[Configuration],
    simd: &str,
    title: &str,
    time: fn(&Speed) -> f64,
) -> String {
    let rivals = rivals.iter().filter(|rival| rival.simd == simd);
    let time = |rival: &Configuration| time(&rival.timing.out_of_cache);
    let place = |rival: &Configuration| (rival.bits_per_key, time(rival));
    let those = |test: fn(&&Configuration) -> bool| rivals.clone().filter(test).map(place);
    let front = pareto_front(rivals.clone(), time).into_iter().map(place);
    let mut series = vec![
        Series::new(Mark::Line, GREY, front).labelled("Pareto front"),
        Series::new(Mark::Dot, SLATE, those(|it| !it.buildable)).labelled("lab only"),
        Series::new(Mark::Dot, ACCENT, those(|it| it.buildable)).labelled("can be built"),
        Series::new(Mark::Ring, ACCENT, those(|it| it.default)).labelled("the default"),
        Series::new(Mark::Cross, PALETTE[7], those(|it| it.misses_rate()))
            .labelled("misses its rate"),
    ];
    // Labels are placed in order, so those that can be built get the best places.
    for (buildable, colour) in [(true, ACCENT), (false, SLATE)] {
        let tag = |rival| Series::new(Mark::Tag, colour, [place(rival)]).labelled(rival.name());
        series.extend(rivals.clone().filter(|rival| rival.buildable == buildable).map(tag));
    }
    chart_of_size(WIDE, ("bits per key", Scale::Log), (title, Scale::Log), &series)
}

/// Dots with their intervals where rates were resolved, and upper bounds where they were not.
fn rate_marks(layout: Layout, rates: &[(f64, Rate)]) -> Vec<Series> {
    let colour = colour_of(layout);
    let (mut series, mut dots, mut bounds) = (Vec::new(), Vec::new(), Vec::new());
    for &(x, Rate { measured, interval: (least, most), .. }) in rates {
        if let Some(measured) = measured {
            series.push(Series::new(Mark::Line, colour, [(x, least), (x, most)]));
            dots.push((x, measured));
        } else {
            bounds.push((x, most));
        }
    }
    let (dots, bounds) =
        (Series::new(Mark::Dot, colour, dots), Series::new(Mark::Bound, colour, bounds));
    let (main, other) = if dots.points.is_empty() { (bounds, dots) } else { (dots, bounds) };
    series.extend([main.labelled(layout), other]);
    series
}

pub(super) fn measured_against_model(configurations: &[Configuration]) -> String {
    let models = configurations.iter().map(|configuration| configuration.rate.model);
    let ends = [models.clone().reduce(f64::min), models.reduce(f64::max)];
    let diagonal = ends.into_iter().flatten().map(|rate| (rate, rate));
    let mut series = vec![Series::new(Mark::Line, GREY, diagonal).labelled("equal")];
    for &layout in Layout::ALL {
        let own = configurations.iter().filter(|configuration| configuration.layout == layout);
        let mut rates: Vec<_> = own.map(|own| (own.rate.model, own.rate)).collect();
        rates.dedup();
        series.extend(rate_marks(layout, &rates));
    }
    chart(("modelled rate", Scale::Log), ("measured rate", Scale::Log), &series)
}

/// Each layout's model as a line, under its measurements.
pub(super) fn sweeps(sweeps: &[Sweep], setting: &str) -> String {
    let model = |sweep: &Sweep| {
        let line = sweep.points.iter().map(|(x, rate)| (*x, rate.model));
        Series::new(Mark::Line, colour_of(sweep.layout), line)
    };
    let marks = sweeps.iter().flat_map(|sweep| rate_marks(sweep.layout, &sweep.points));
    let series: Vec<Series> = sweeps.iter().map(model).chain(marks).collect();
    chart((setting, Scale::Linear), ("false-positive rate", Scale::Log), &series)
}

pub(super) fn speed_by_length(hashes: &[HashReport]) -> String {
    let lines = hashes.iter().zip(PALETTE[..9].iter().rev().cycle()).flat_map(|(hash, &colour)| {
        let points = hash.nanoseconds_by_length.iter().map(|&(length, time)| (length as f64, time));
        let line = Series::new(Mark::Line, colour, points.clone());
        [line, Series::new(Mark::Dot, colour, points).labelled(&hash.name)]
    });
    chart(
        ("key length in bytes", Scale::Log),
        ("ns per hash", Scale::Log),
        &lines.collect::<Vec<_>>(),
    )
}

pub(super) fn histogram(uniformity: &Uniformity) -> String {
    let (mut bars, mut chance) = (Vec::new(), Vec::new());
    for bin in &uniformity.histogram {
        let (start, end) = (bin.loads.start as f64, bin.loads.end as f64);
        let gap = (end - start) * 0.08;
        bars.extend([(start + gap, bin.buckets as f64), (end - gap, 0.0)]);
        chance.push((start.midpoint(end), bin.expected));
    }
    let series = [
        Series::new(Mark::Boxes, PALETTE[1], bars).labelled("measured"),
        Series::new(Mark::Line, INK, chance).labelled("chance"),
    ];
    chart(("keys in a bucket", Scale::Linear), ("buckets", Scale::Linear), &series)
}

pub(super) fn heat_map(avalanche: &Avalanche) -> String {
    let shade = |(least, most, colour): (u8, u8, RGBColor)| {
        let inside = |percent: &u8| (least..=most).contains(percent);
        let mut corners = Vec::new();
        for (row, y) in avalanche.percent_flipped.iter().zip(0..) {
            // One box for each run of cells keeps the page small.
            let (y, mut x) = (f64::from(y), 0.0);
            for run in row.chunk_by(|a, b| inside(a) == inside(b)) {
                let end = x + run.len() as f64;
                if inside(&run[0]) {
                    corners.extend([(x, y + 1.0), (end, y)]);
                }
                x = end;
            }
        }
        Series::new(Mark::Boxes, colour, corners).labelled(format!("flips {least}–{most}%"))
    };
    let key_bit = ("key bit: first, last 4 bytes", Scale::Cells(INPUT_BITS as f64));
    chart(("digest bit: h1, then h2", Scale::Cells(128.0)), key_bit, &SHADES.map(shade))
}
