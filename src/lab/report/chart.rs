//! Lines, marks and boxes on two axes, drawn as SVG. It knows nothing of filters.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::labels::{self, Area, Pixel};

/// The width and the height of a plot. Its text is still legible when a phone scales it down.
const NARROW: (u32, u32) = (460, 300);
/// With room for a label at each point.
pub(super) const WIDE: (u32, u32) = (820, 400);

const LEGEND_COLUMN_WIDTH: usize = 146;
const LEGEND_ROW_HEIGHT: usize = 20;
const FONT: (&str, u32) = ("sans-serif", 17);

pub(super) const INK: RGBColor = RGBColor(0x22, 0x28, 0x30);
const GRID: RGBColor = RGBColor(0xE6, 0xE9, 0xED);

pub(super) type Point = (f64, f64);
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// How a series shows its points.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Line,
    Dot,
    Ring,
    Cross,
    /// Points down: the value is an upper bound.
    Bound,
    /// Each two points are opposite corners.
    Boxes,
    /// The label beside its one point, and not in the legend.
    Tag,
}

pub(super) struct Series {
    /// Its entry in the legend, unless empty.
    pub(super) label: String,
    pub(super) mark: Mark,
    pub(super) colour: RGBColor,
    pub(super) points: Vec<Point>,
}

impl Series {
    pub(super) fn new(
        mark: Mark,
        colour: RGBColor,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        Self { label: String::new(), mark, colour, points: points.into_iter().collect() }
    }

    pub(super) fn labelled(self, label: impl ToString) -> Self {
        Self { label: label.to_string(), ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scale {
    Linear,
    Log,
    /// From zero to exactly this, with ticks at its quarters.
    Cells(f64),
}

/// The series, in order from back to front, on axes that fit them. Each axis has a title.
pub(super) fn chart(x: (&str, Scale), y: (&str, Scale), series: &[Series]) -> String {
    chart_of_size(NARROW, x, y, series)
}

pub(super) fn chart_of_size(
    (width, height): (u32, u32),
    x: (&str, Scale),
    y: (&str, Scale),
    series: &[Series],
) -> String {
    let columns = width as usize / LEGEND_COLUMN_WIDTH;
    let series: Vec<&Series> = series.iter().filter(|series| !series.points.is_empty()).collect();
    let legend: Vec<&Series> = series
        .iter()
        .copied()
        .filter(|one| !one.label.is_empty() && one.mark != Mark::Tag)
        .collect();
    let legend_height = legend.len().div_ceil(columns) * LEGEND_ROW_HEIGHT;
    let mut svg = String::new();
    let draw = |page: DrawingArea<SVGBackend<'_>, Shift>| -> Drawn {
        page.fill(&WHITE)?;
        let (plot, below) = page.split_vertically(height);
        let points = series.iter().flat_map(|series| &series.points);
        let mut chart = ChartBuilder::on(&plot)
            .margin(8)
            .margin_right(20)
            .x_label_area_size(42)
            .y_label_area_size(56)
            .build_cartesian_2d(
                Axis::fit(x.1, points.clone().map(|point| point.0)),
                Axis::fit(y.1, points.map(|point| point.1)),
            )?;
        chart
            .configure_mesh()
            .x_desc(x.0)
            .y_desc(y.0)
            .label_style(FONT.into_font().color(&INK))
            .bold_line_style(GRID)
            .axis_style(INK.mix(0.4))
            .draw()?;
        for series in &series {
            let pixels: Vec<_> = series.points.iter().map(|at| chart.backend_coord(at)).collect();
            draw_marks(&page, series, &pixels)?;
        }
        let tags = series.iter().filter(|series| series.mark == Mark::Tag);
        let tags: Vec<_> = tags.map(|&tag| (tag, chart.backend_coord(&tag.points[0]))).collect();
        let (across, down) = chart.plotting_area().get_pixel_range();
        let size = (across.end - across.start, down.end - down.start);
        draw_tags(&page, &tags, Area { corner: (across.start, down.start), size })?;
        draw_legend(&below, &legend, columns)?;
        page.present()
    };
    let size = (width, height + legend_height as u32);
    draw(SVGBackend::with_string(&mut svg, size).into_drawing_area())
        .expect("drawing into a String does no I/O");
    svg
}

fn draw_tags(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    tags: &[(&Series, Pixel)],
    bounds: Area,
) -> Drawn {
    /// A generous size for a character, since the reader's browser picks the font.
    const CHARACTER: Pixel = (7, 15);
    /// A label that is further from its dot gets a line to it.
    const NEAR: i32 = 12;
    let size = |tag: &Series| (CHARACTER.0 * tag.label.len() as i32, CHARACTER.1);
    let wanted: Vec<_> = tags.iter().map(|&(tag, dot)| (dot, size(tag))).collect();
    for (&(tag, dot), place) in tags.iter().zip(labels::place(&wanted, bounds)) {
        let (edge, is_left) = (place.nearest(dot), place.corner.0 < dot.0);
        let (x, y) = (edge.0, place.corner.1 + place.size.1 / 2);
        if (x - dot.0).abs() + (y - dot.1).abs() > NEAR {
            area.draw(&PathElement::new([dot, (x, y)], tag.colour.mix(0.5)))?;
        }
        let anchor = Pos::new(if is_left { HPos::Right } else { HPos::Left }, VPos::Center);
        area.draw_text(&tag.label, &FONT.into_font().color(&tag.colour).pos(anchor), (x, y))?;
    }
    Ok(())
}

fn draw_legend(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    legend: &[&Series],
    columns: usize,
) -> Drawn {
    for (index, series) in legend.iter().enumerate() {
        let x = (index % columns * LEGEND_COLUMN_WIDTH + 30) as i32;
        let y = (index / columns * LEGEND_ROW_HEIGHT + 9) as i32;
        match series.mark {
            Mark::Line => draw_marks(area, series, &[(x - 7, y), (x + 7, y)]),
            Mark::Boxes => draw_marks(area, series, &[(x - 5, y - 5), (x + 5, y + 5)]),
            _ => draw_marks(area, series, &[(x, y)]),
        }?;
        area.draw_text(&series.label, &FONT.into_font().color(&INK), (x + 12, y - 6))?;
    }
    Ok(())
}

fn draw_marks(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    series: &Series,
    pixels: &[(i32, i32)],
) -> Drawn {
    let (stroke, fill) = (series.colour.stroke_width(2), series.colour.filled());
    let mut each = pixels.iter().copied();
    match series.mark {
        Mark::Line => area.draw(&PathElement::new(pixels, series.colour.mix(0.7).stroke_width(2))),
        Mark::Dot => each.try_for_each(|at| area.draw(&Circle::new(at, 4, fill))),
        Mark::Ring => each.try_for_each(|at| area.draw(&Circle::new(at, 8, stroke))),
        Mark::Cross => each.try_for_each(|at| area.draw(&Cross::new(at, 6, stroke))),
        Mark::Bound => each.try_for_each(|(x, y)| {
            area.draw(&Polygon::new([(x - 5, y), (x + 5, y), (x, y + 9)], fill))
        }),
        Mark::Tag => Ok(()),
        Mark::Boxes => (pixels.as_chunks().0.iter())
            .try_for_each(|&corners| area.draw(&Rectangle::new(corners, fill))),
    }
}

/// One type for every [`Scale`], so that one function draws every chart.
struct Axis {
    scale: Scale,
    /// Its ends; their logarithms on a logarithmic scale.
    ends: Range<f64>,
}

impl Axis {
    fn fit(scale: Scale, values: impl Iterator<Item = f64> + Clone) -> Self {
        let values = values.map(|value| scale.place(value));
        let least = values.clone().reduce(f64::min).unwrap_or(0.0);
        let most = values.reduce(f64::max).unwrap_or(1.0);
        let margin = ((most - least) * 0.06).max(0.04);
        let ends = match scale {
            Scale::Cells(cells) => 0.0..cells,
            Scale::Linear if least == 0.0 => 0.0..most + margin,
            _ => least - margin..most + margin,
        };
        Self { scale, ends }
    }

    fn ticks(&self) -> Vec<f64> {
        let Range { start, end } = self.ends;
        let decades = || start.floor() as i32..=end.ceil() as i32;
        let multiples = |factors: &[f64]| {
            let decade = |power| factors.iter().map(move |factor| factor * 10f64.powi(power));
            decades().flat_map(decade).filter(|tick| self.ends.contains(&tick.log10())).collect()
        };
        match (self.scale, end - start) {
            (Scale::Cells(cells), _) => (0..=4).map(|step| cells * f64::from(step) / 4.0).collect(),
            (Scale::Log, 2.5..) => multiples(&[1.0]),
            (Scale::Log, 1.2..) => multiples(&[1.0, 2.0, 5.0]),
            (Scale::Log, 0.6..) => multiples(&[1.0, 1.5, 2.0, 3.0, 5.0, 7.0]),
            _ => plotters::coord::types::RangedCoordf64::from(self.range()).key_points(7),
        }
    }
}

impl Scale {
    fn place(self, value: f64) -> f64 {
        if self == Self::Log { value.log10() } else { value }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let share =
            (self.scale.place(*value) - self.ends.start) / (self.ends.end - self.ends.start);
        first + (share * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks() }
    }

    fn range(&self) -> Range<f64> {
        match self.scale {
            Scale::Log => 10f64.powf(self.ends.start)..10f64.powf(self.ends.end),
            _ => self.ends.clone(),
        }
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        // Rounding to f32 drops the error that stepping in f64 leaves.
        let value = *value as f32;
        if self.range().end < 1.5 && self.scale == Scale::Log {
            format!("{value:e}")
        } else {
            value.to_string()
        }
    }
}
