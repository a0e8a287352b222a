//! The report as one page with no scripts and nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::tables::{Table, layout_table, quality_table};
use super::{HashReport, Report, plots};
use crate::lab::Quality;
use crate::lab::study::{SWEEP_BITS_PER_KEY, SWEEP_RATE};

impl Report {
    /// A self-contained HTML page with every table and plot.
    pub fn to_html(&self) -> String {
        let (lead, choices) = self.advice();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "Bloomline lab report" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { "Bloomline lab report" }
                    div.advice {
                        p { (lead) }
                        dl { @for (choice, command) in choices { dt { (choice) } dd { code { (command) } } } }
                    }
                    (self.keys_section())
                    @if !self.configurations.is_empty() { (self.layouts_section()) }
                    h2 { "Inserts by threads" }
                    p { "The default filter for the lowest rate, in ns per key into the large table." }
                    div.narrow { (table(&self.scaling_table())) }
                    (self.rates_section())
                    (self.hashes_section())
                    h2 { "How it was measured" }
                    @for note in self.method() { p { (note) } }
                }
            }
        };
        page.into_string()
    }

    fn keys_section(&self) -> Markup {
        html! {
            h2 { "Keys" }
            ul {
                @for keys in &self.key_sets {
                    li { b { (keys.name) } ": " (keys.sentence()) " Example: " code { (keys.example) } }
                }
            }
        }
    }

    fn layouts_section(&self) -> Markup {
        html! {
            h2 { "Space against speed" }
            p {
                "Each layout has the smallest size that its model allows for the rate; the engine \
                 adds its margin for an unlucky fill. Lower and further left is better. c is the \
                 number of blocks per key. The tables also have the default at other SIMD levels. \
                 Times are ns per key, in cache and out of it."
            }
            @for rivals in self.by_rate() {
                h3 { "Sized for " (format!("{:e}", rivals[0].target_rate)) }
                div.wide {
                    (figure("Queries, out of cache", "",
                        plots::space_against_speed(rivals, self.machine.simd, "ns per query", |speed| speed.query_ns)))
                    (figure("Inserts and builds, out of cache", "",
                        plots::space_against_speed(rivals, self.machine.simd, "ns per key", |speed| speed.insert_ns)))
                }
                (table(&layout_table(rivals, self.machine.simd)))
            }
        }
    }

    fn rates_section(&self) -> Markup {
        html! {
            @if !self.rate_by_load.is_empty() {
                h2 { "Measured against modelled rate" }
                p {
                    "Lines are models, and dots are measurements with their 95% intervals. A \
                     triangle is an upper bound: there were too few probes to resolve that rate."
                }
                div.plots {
                    @if !self.configurations.is_empty() {
                        (figure("Every configuration", "A dot above the line misses its model.",
                            plots::measured_against_model(&self.configurations)))
                    }
                    @if !self.rate_by_probes.is_empty() {
                        (figure("Rate against k", &format!("At {SWEEP_BITS_PER_KEY} bits per key."),
                            plots::sweeps(&self.rate_by_probes, "k, the bits that a key sets")))
                    }
                    (figure("Rate against load", &format!("Sized for {SWEEP_RATE:e}."),
                        plots::sweeps(&self.rate_by_load, "keys held, over capacity")))
                }
            }
        }
    }

    fn hashes_section(&self) -> Markup {
        html! {
            h2 { "Hashes" }
            p {
                "Each figure of quality is the hash's worst over the key sets, and a flaw is one \
                 that chance would not give. Times are ns per key in the engine at "
                (format!("{:e}", self.target_rate)) "."
            }
            (table(&self.hash_table()))
            div.plots {
                (figure("Speed by key length", "", plots::speed_by_length(&self.hashes)))
            }
            p {
                "Below, each hash's plots are of its worst key set. The outer bars of a histogram \
                 take every load beyond them. A 64-bit hash is h1, and h2 is mixed from it."
            }
            @for hash in &self.hashes { (hash_section(hash)) }
        }
    }
}

/// A hash's tests on every key set, with plots of the worst.
fn hash_section(hash: &HashReport) -> Markup {
    let each = hash.quality.iter();
    let least_even =
        each.clone().min_by(|a, b| a.uniformity.p_value.total_cmp(&b.uniformity.p_value));
    let most_biased = each.max_by(|a, b| a.avalanche.worst_bias.total_cmp(&b.avalanche.worst_bias));
    let note = |Quality { keys, uniformity, .. }: &Quality| {
        format!("On {keys}: {} buckets by the {}.", uniformity.buckets, uniformity.bits)
    };
    html! {
        h3 { (hash.name) }
        (table(&quality_table(hash)))
        div.plots {
            @if let Some(quality) = least_even {
                (figure("Bucket loads", &note(quality),
                    plots::histogram(&quality.uniformity)))
            }
            @if let Some(quality) = most_biased {
                (figure("Avalanche", &format!("On {}. Blank is ideal; a pale speckle is chance.", quality.keys),
                    plots::heat_map(&quality.avalanche)))
            }
        }
    }
}

/// `svg` goes in as it is: the plotting library has escaped the text in it.
fn figure(title: &str, note: &str, svg: String) -> Markup {
    html! {
        figure {
            figcaption { b { (title) } " " (note) }
            div role="img" aria-label=(title) { (PreEscaped(svg)) }
        }
    }
}

fn table(table: &Table) -> Markup {
    html! {
        div.scroll tabindex="0" {
            table {
                thead { tr { @for heading in &table.headings { th { (heading) } } } }
                tbody {
                    @for row in &table.rows {
                        tr.failed[row.failed].chosen[row.chosen] {
                            @for cell in &row.cells { td { (cell) } }
                        }
                    }
                }
            }
        }
    }
}
