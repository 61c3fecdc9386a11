//! Draws the headline as bars.

use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::rig::{Contender, Figures};

const ROW: i32 = 22;
const BARS_START: i32 = 210;
const BARS_WIDTH: f64 = 440.0;

pub fn draw(path: &Path, contenders: &[Contender], groups: &[(&str, Vec<Figures>)]) {
    let rows = contenders.len() as i32 + 1;
    let canvas = SVGBackend::new(path, (720, (ROW * (rows * groups.len() as i32 + 2)) as u32)).into_drawing_area();
    canvas.fill(&WHITE).unwrap();
    let write = |text: &str, x, y, side| {
        let style = TextStyle::from(("sans-serif", 16)).pos(Pos::new(side, VPos::Center));
        canvas.draw_text(text, &style, (x, y)).unwrap();
    };
    write("Requests per second: 10,000 carts of 8 lines, 64 connections", 10, ROW - 4, HPos::Left);

    let fastest = groups.iter().flat_map(|(_, figures)| figures).map(|run| run.rate).fold(0.0, f64::max);
    for (group, (kind, figures)) in (0..).zip(groups) {
        let top = ROW * (rows * group + 2) + ROW / 2;
        write(kind, 10, top, HPos::Left);
        for ((row, contender), run) in (0..).zip(contenders).zip(figures) {
            let (y, end) = (top + ROW * row, BARS_START + (run.rate / fastest * BARS_WIDTH) as i32);
            let colour = match contender {
                Contender::Cartback => RGBColor(0, 102, 170),
                Contender::MySqlAck => RGBColor(120, 175, 215),
                Contender::Ceiling => RGBColor(220, 220, 220),
                _ => RGBColor(150, 150, 150),
            };
            canvas.draw(&Rectangle::new([(BARS_START, y - 9), (end, y + 9)], colour.filled())).unwrap();
            write(contender.name(), BARS_START - 8, y, HPos::Right);
            write(&format!("{:.0}", run.rate), end + 6, y, HPos::Left);
        }
    }
    canvas.present().unwrap();
}
