//! Draws the headline as bars.

use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::contender::Contender;
use crate::figures::Figures;

const WIDTH: u32 = 720;
const ROW: i32 = 22;
const BARS_START: i32 = 210;
const BARS_WIDTH: f64 = 440.0;

/// A group is a workload's name and its contenders' figures.
pub fn draw(path: &Path, title: &str, groups: &[(String, Vec<Figures>)]) {
    let rows: usize = groups.iter().map(|(_, figures)| figures.len() + 1).sum();
    let height = ROW * (rows as i32 + 2);
    let canvas = SVGBackend::new(path, (WIDTH, height as u32)).into_drawing_area();
    canvas.fill(&WHITE).unwrap();
    let write = |text: &str, x, y, side| {
        let style = TextStyle::from(("sans-serif", 16)).pos(Pos::new(side, VPos::Center));
        canvas.draw_text(text, &style, (x, y)).unwrap();
    };
    write(title, 10, ROW - 4, HPos::Left);

    let fastest = groups.iter().flat_map(|(_, figures)| figures).map(|run| run.rate).fold(0.0, f64::max);
    let mut y = ROW * 2 + ROW / 2;
    for (workload, figures) in groups {
        write(workload, 10, y, HPos::Left);
        for run in figures {
            let end = BARS_START + (run.rate / fastest * BARS_WIDTH) as i32;
            let bar = Rectangle::new([(BARS_START, y - 9), (end, y + 9)], colour(run.contender).filled());
            canvas.draw(&bar).unwrap();
            write(run.contender.name(), BARS_START - 8, y, HPos::Right);
            write(&format!("{:.0}", run.rate), end + 6, y, HPos::Left);
            y += ROW;
        }
        y += ROW;
    }
    canvas.present().unwrap();
}

fn colour(contender: Contender) -> RGBColor {
    match contender {
        Contender::Default => RGBColor(0, 102, 170),
        Contender::Redis | Contender::Mysql | Contender::Replicated => RGBColor(120, 175, 215),
        Contender::Ceiling | Contender::Released | Contender::ReleasedRedis => RGBColor(220, 220, 220),
        Contender::Direct | Contender::Textbook => RGBColor(150, 150, 150),
    }
}
