//! Bar charts, as SVG.

use std::path::PathBuf;

use anyhow::ensure;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// One bar.
#[derive(Clone, Debug)]
pub struct Bar {
    /// To its left.
    pub label: String,
    /// Its length, on a linear scale. The part above the chart's `most` is cut off.
    pub value: f64,
    /// To its right.
    pub note: String,
    /// Whether it is drawn in colour, and not in grey.
    pub stands_out: bool,
}

const BAR_WIDTH: i32 = 440;
const ROW: i32 = 24;
const TOP: i32 = 44;
const NOTE_WIDTH: i32 = 190;
const CHARACTER_WIDTH: i32 = 7;

/// The SVG of a chart whose longest bar stands for `most`. `line` is a value to rule it at, and its
/// label.
pub fn bars(
    title: &str,
    bars: &[Bar],
    most: f64,
    line: Option<(f64, &str)>,
) -> anyhow::Result<String> {
    let longest_label = bars.iter().map(|bar| bar.label.chars().count()).max();
    let left = 20 + CHARACTER_WIDTH * longest_label.unwrap_or(0) as i32;
    let (width, bottom) = (left + BAR_WIDTH + NOTE_WIDTH, TOP + ROW * bars.len() as i32);
    let size = (width as u32, (bottom + ROW) as u32);
    let end = |value: f64| left + (((value / most).min(1.0) * f64::from(BAR_WIDTH)) as i32).max(1);
    let text = |size, side| {
        let font = ("sans-serif", size).into_font();
        font.color(&BLACK).pos(Pos::new(side, VPos::Center))
    };

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    area.fill(&WHITE)?;
    area.draw_text(title, &text(19, HPos::Center), (width / 2, TOP / 2))?;
    for (row, bar) in (0..).zip(bars) {
        let middle = TOP + ROW * row + ROW / 2;
        let right = end(bar.value);
        let note = line.map_or(right, |(value, _)| right.max(end(value))) + 8;
        let colour = match bar.stands_out {
            true => RGBColor(0x1f, 0x6f, 0xb2),
            false => RGBColor(0xa8, 0xad, 0xb3),
        };
        let corners = [(left, middle - 8), (right, middle + 8)];
        area.draw(&Rectangle::new(corners, colour.filled()))?;
        area.draw_text(&bar.label, &text(16, HPos::Right), (left - 8, middle))?;
        area.draw_text(&bar.note, &text(16, HPos::Left), (note, middle))?;
    }
    if let Some((value, label)) = line {
        let x = end(value);
        area.draw(&PathElement::new([(x, TOP), (x, bottom)], BLACK))?;
        area.draw_text(label, &text(16, HPos::Center), (x, bottom + ROW / 2))?;
    }
    area.present()?;
    drop(area);
    Ok(svg)
}

/// Parses a `--plot` flag. It is checked before the run, so that a slip doesn't cost its results.
pub fn svg_path(text: &str) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(text)?;
    let is_svg = (path.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    ensure!(is_svg, "plots are SVG, so the name must end in .svg");
    let has_folder = path.parent().is_some_and(|folder| folder.is_dir());
    ensure!(has_folder, "its folder doesn't exist");
    Ok(path)
}

/// A figure to about three significant digits.
pub fn rounded(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => indicatif::HumanCount(value.round() as u64).to_string(),
    }
}
