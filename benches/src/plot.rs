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
    /// Its length, on a linear scale. The part above the panel's `most` is cut off.
    pub value: f64,
    /// To its right.
    pub note: String,
    /// Whether it is drawn in colour, and not in grey.
    pub stands_out: bool,
}

/// Bars that share a scale.
#[derive(Clone, Debug)]
pub struct Panel {
    /// Above them.
    pub heading: String,
    /// From the top down.
    pub bars: Vec<Bar>,
    /// The value of the longest bar that fits.
    pub most: f64,
    /// A value to draw a line at.
    pub line: Option<f64>,
}

const BAR_WIDTH: i32 = 400;
const ROW: i32 = 24;
const TITLE_HEIGHT: i32 = 44;
const MARGIN: i32 = 20;
const BLUE: RGBColor = RGBColor(0x1f, 0x6f, 0xb2);
const GREY: RGBColor = RGBColor(0xa8, 0xad, 0xb3);

/// About how wide a line of text is drawn.
fn width_of(text: &str, font_size: i32) -> i32 {
    text.chars().count() as i32 * font_size * 7 / 16
}

/// The SVG of a chart with one panel below another.
pub fn bars(title: &str, panels: &[Panel]) -> anyhow::Result<String> {
    let all_bars = || panels.iter().flat_map(|panel| &panel.bars);
    let widest = |text: fn(&Bar) -> &str| all_bars().map(|bar| width_of(text(bar), 16)).max();
    let left = MARGIN + widest(|bar| &bar.label).unwrap_or(0);
    let width = left + BAR_WIDTH + widest(|bar| &bar.note).unwrap_or(0) + MARGIN;
    let width = width.max(width_of(title, 19) + MARGIN);
    let height = TITLE_HEIGHT + ROW * (all_bars().count() + 2 * panels.len()) as i32;
    let text = |size, side| {
        let font = ("sans-serif", size).into_font();
        font.color(&BLACK).pos(Pos::new(side, VPos::Center))
    };

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (width as u32, height as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    area.draw_text(
        title,
        &text(19, HPos::Center),
        (width / 2, TITLE_HEIGHT / 2),
    )?;
    let mut y = TITLE_HEIGHT + ROW / 2;
    for panel in panels {
        let x_of = |value: f64| {
            let length = (value / panel.most).min(1.0) * f64::from(BAR_WIDTH);
            left + (length as i32).max(1)
        };
        area.draw_text(&panel.heading, &text(17, HPos::Left), (left, y))?;
        let top = y + ROW / 2;
        for bar in &panel.bars {
            y += ROW;
            let right = x_of(bar.value);
            let note = x_of(panel.line.unwrap_or(0.0)).max(right) + 8;
            let colour = if bar.stands_out { BLUE } else { GREY };
            area.draw(&Rectangle::new(
                [(left, y - 8), (right, y + 8)],
                colour.filled(),
            ))?;
            area.draw_text(&bar.label, &text(16, HPos::Right), (left - 8, y))?;
            area.draw_text(&bar.note, &text(16, HPos::Left), (note, y))?;
        }
        if let Some(x) = panel.line.map(x_of) {
            area.draw(&PathElement::new([(x, top), (x, y + ROW / 2)], BLACK))?;
        }
        y += 2 * ROW;
    }
    area.present()?;
    drop(area);
    Ok(svg)
}

/// Parses a `--plot` flag. It is checked before the run, so that a slip doesn't cost its results.
pub fn svg_path(text: &str) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(text)?;
    let is_svg = path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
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
