//! Named figures, as aligned text or as one JSON object.

use std::process::ExitCode;
use std::time::Instant;

use bloomline::ingest::Summary;
use bloomline::{Estimate, HashAlgorithm, Header};
use bytesize::ByteSize;
use serde_json::{Map, Value};

use crate::args::{Common, Format};
use crate::failure::Outcome;

#[derive(Default)]
pub struct Report(Map<String, Value>);

impl Report {
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    pub fn with_input(self, summary: &Summary) -> Self {
        self.with("read", summary.records)
            .with("no_key", summary.no_key)
            .with("malformed", summary.malformed)
            .with("input_bytes", summary.bytes)
    }

    pub fn with_filter(self, header: &Header, estimate: &Estimate) -> Self {
        let spec = header.spec;
        // A string, since JSON readers round numbers this large.
        let seed = if spec.hash == HashAlgorithm::SipHash {
            "secret".into()
        } else {
            spec.seed.to_string()
        };
        let report = self.with("capacity", header.capacity).with("rate", header.rate);
        let report = match spec.tokens {
            true => report.with("tokens", header.tokens.to_string()),
            false => report
                .with("kinds", header.kinds.iter().map(|kind| kind.to_string()).collect::<Vec<_>>())
                .with("shape", header.shape.to_string()),
        };
        let report = report
            .with("hash", spec.hash.name())
            .with("seed", seed)
            .with("normalization", spec.normalization.to_string())
            .with("masks", spec.masks.to_string())
            .with("compact", spec.is_compact());
        let report = match spec.fingerprint_bits() {
            Some(bits) => report.with("fingerprint_bits", bits),
            None => report
                .with("blocks", spec.blocks)
                .with("blocks_per_key", spec.blocks_per_key)
                .with("paged", spec.paged)
                .with("fill", estimate.fill),
        };
        report
            .with("bytes", spec.bytes())
            .with(
                "estimated_keys",
                estimate.count.is_finite().then_some(estimate.count.round() as u64),
            )
            .with("current_rate", estimate.rate)
    }

    /// The answer of `info` or `plan`, on stdout.
    pub fn print(self, json: bool) -> Outcome {
        crate::output::print(self.render(json).as_bytes()).map(|()| ExitCode::SUCCESS)
    }

    /// For `--stats`, on stderr.
    pub fn print_stats(self, common: &Common, started: Instant) {
        if let Some(format) = common.stats {
            let text = self
                .with("seconds", started.elapsed().as_secs_f64())
                .render(format == Format::Json);
            crate::output::print_on_stderr(&text);
        }
    }

    fn render(self, json: bool) -> String {
        if json {
            return format!("{}\n", Value::Object(self.0));
        }
        let width = self.0.keys().map(String::len).max().unwrap_or(0);
        self.0
            .iter()
            .map(|(name, value)| {
                format!("{:width$}  {}\n", name.replace('_', " "), readable(name, value))
            })
            .collect()
    }
}

fn readable(name: &str, value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text
            .chars()
            .map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() })
            .collect(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => {
            items.iter().map(|item| readable(name, item)).collect::<Vec<_>>().join(", ")
        }
        Value::Number(number) => match (number.as_u64(), number.as_f64()) {
            (Some(bytes), _) if name.ends_with("bytes") && bytes >= 1000 => {
                format!("{bytes} ({})", ByteSize(bytes).display().si())
            }
            (None, Some(small)) if small > 0.0 && small < 0.001 => {
                format!("{small:.2e}").replace(".00e", "e")
            }
            (None, Some(float)) => ((float * 1e4).round() / 1e4).to_string(),
            _ => number.to_string(),
        },
        other => other.to_string(),
    }
}
