//! A progress bar on a terminal, and nothing elsewhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Counts `things`, toward `total` where that is known. It goes away when dropped.
pub fn bar(things: &str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => format!("{{bar:40}} {{human_pos}}/{{human_len}} {things}, {{eta}} left"),
        None => format!("{{spinner}} {{human_pos}} {things} in {{elapsed}}"),
    };
    with_template(&template, total)
}

/// Counts the bytes of a file, and shows its message beside them.
pub fn file_bar(size: Option<u64>) -> ProgressBar {
    let template = match size {
        Some(_) => "{bar:40} {bytes}/{total_bytes}, {msg}, {eta} left",
        None => "{spinner} {bytes}, {msg} in {elapsed}",
    };
    with_template(template, size)
}

fn with_template(template: &str, total: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is fixed");
    let bar = total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// Takes the bar away, and says what was done and how long it took.
pub fn summarize(bar: &ProgressBar, summary: std::fmt::Arguments<'_>) {
    bar.finish_and_clear();
    println!("{summary} Took {:.1} s.", bar.elapsed().as_secs_f64());
}
