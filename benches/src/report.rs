//! Samples as a table and as JSON.

use serde_json::{Map, Value, json};
use std::fmt;

/// Repeated measurements of one thing.
#[derive(Clone, Debug)]
pub struct Samples(Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Samples {
        let mut samples: Vec<f64> = samples.into_iter().collect();
        samples.sort_by(f64::total_cmp);
        Samples(samples)
    }
}

impl Samples {
    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    pub fn scaled(&self, factor: f64) -> Samples {
        self.0.iter().map(|sample| sample * factor).collect()
    }

    fn range(&self) -> [f64; 2] {
        [self.0[0], self.0[self.0.len() - 1]]
    }
}

/// What a row has to reach.
#[derive(Clone, Copy, Debug)]
pub enum Floor {
    TimesMore(f64),
    TimesFewer(f64),
    AtMostTimes(f64),
    /// Than the baseline.
    AtMostMore(f64),
    AtLeast(f64),
    AtMost(f64),
    None,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub name: &'static str,
    pub unit: &'static str,
    pub gpulog: Samples,
    pub baseline: Option<Samples>,
    pub floor: Floor,
}

impl Row {
    pub fn new(
        name: &'static str,
        unit: &'static str,
        gpulog: Samples,
        baseline: Option<Samples>,
        floor: Floor,
    ) -> Row {
        Row { name, unit, gpulog, baseline, floor }
    }

    /// gpulog's median over the baseline's.
    pub fn ratio(&self) -> f64 {
        self.baseline.as_ref().map_or(f64::NAN, |baseline| self.gpulog.median() / baseline.median())
    }

    fn verdict(&self) -> String {
        let (ratio, median) = (self.ratio(), self.gpulog.median());
        let (text, met) = match self.floor {
            Floor::TimesMore(floor) => (format!("{ratio:.1}x, floor {floor}x"), ratio >= floor),
            Floor::TimesFewer(floor) => (format!("{:.1}x fewer, floor {floor}x", 1.0 / ratio), 1.0 / ratio >= floor),
            Floor::AtMostTimes(most) => (format!("{ratio:.3}x, at most {most}x"), ratio <= most),
            Floor::AtMostMore(most) => {
                let more = median - median / ratio;
                (format!("{more:.2} more, at most {most}"), more <= most)
            }
            Floor::AtLeast(least) => (format!("at least {}", short(least)), median >= least),
            Floor::AtMost(most) => (format!("at most {most}"), median <= most),
            Floor::None if ratio.is_nan() => (String::new(), true),
            Floor::None => (format!("{ratio:.3}x"), true),
        };
        if met { text } else { text + ": MISSED" }
    }
}

/// Three digits or so, with a prefix of the metric system.
pub fn short(number: f64) -> String {
    let (scale, prefix) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(scale, _)| number >= scale).unwrap_or((1.0, ""));
    let decimals = (2.0 - (number / scale).log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{:.decimals$}{prefix}", number / scale)
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, most] = self.range().map(short);
        f.pad(&format!("{} ({least}..{most})", short(self.median())))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let baseline = self.baseline.as_ref().map_or(String::new(), |baseline| format!("vs {baseline}"));
        write!(f, "{:<20} {:<13} {:<27} {baseline:<27} {}", self.name, self.unit, self.gpulog, self.verdict())
    }
}

pub fn json(commit: Option<&str>, device: &str, rows: &[Row]) -> String {
    // Digits past the fifth are noise.
    let round = |number: f64| format!("{number:.4e}").parse().unwrap_or(number);
    let results: Map<String, Value> = rows
        .iter()
        .map(|row| {
            let result = json!({
                "gpulog": round(row.gpulog.median()),
                "baseline": row.baseline.as_ref().map(|baseline| round(baseline.median())),
                "unit": row.unit,
                "gpulog_range": row.gpulog.range().map(round),
                "baseline_range": row.baseline.as_ref().map(|baseline| baseline.range().map(round)),
            });
            (row.name.to_owned(), result)
        })
        .collect();
    format!("{:#}\n", json!({ "commit": commit, "device": device, "results": results }))
}
