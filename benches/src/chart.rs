//! The rows that have the vendor's `printf` for a baseline, as bars on a logarithmic scale.

use crate::report::{Floor, Row, short};

const LEFT: f64 = 150.0;
const DECADE: f64 = 150.0;
const STEP: usize = 30;

/// An SVG image.
pub fn svg(rows: &[Row]) -> String {
    let bars: Vec<(&Row, f64, f64)> = rows
        .iter()
        .filter_map(|row| match row.floor {
            Floor::TimesMore(floor) if floor > 1.0 => Some((row, row.ratio(), floor)),
            Floor::TimesFewer(floor) => Some((row, 1.0 / row.ratio(), floor)),
            _ => None,
        })
        .collect();
    let x = |times: f64| (LEFT + times.log10().max(0.0) * DECADE).round();
    let bottom = 44 + bars.len() * STEP;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 {}" font-family="sans-serif" font-size="13">"#,
            bottom + 30
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="12" y="22" font-weight="bold">Times better than vendor printf; black marks are the floors</text>"#
            .to_owned(),
    ];
    for times in [1.0, 10.0, 100.0, 1_000.0] {
        parts.push(format!(r#"<path d="M{} 38V{bottom}" stroke="lightgray"/>"#, x(times)));
        parts.push(format!(r#"<text x="{}" y="{}" text-anchor="middle">{times}×</text>"#, x(times), bottom + 18));
    }
    for (top, (row, times, floor)) in (44..).step_by(STEP).zip(bars) {
        let (end, text) = (x(times), top + 15);
        parts.push(format!(r#"<text x="{}" y="{text}" text-anchor="end">{}</text>"#, LEFT - 8.0, row.name));
        parts.push(format!(r#"<rect x="{LEFT}" y="{top}" width="{}" height="20" fill="steelblue"/>"#, end - LEFT));
        parts.push(format!(r#"<path d="M{} {top}v20" stroke="black" stroke-width="2"/>"#, x(floor)));
        let (start, figure) = (end.max(x(floor)) + 8.0, short(row.gpulog.median()));
        parts.push(format!(r#"<text x="{start}" y="{text}">{times:.0}×: {figure} {}</text>"#, row.unit));
    }
    parts.join("\n") + "\n</svg>\n"
}
