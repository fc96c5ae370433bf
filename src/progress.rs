//! Progress bars. They go to standard error, and only if that is a terminal.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

pub(crate) fn of_bytes() -> Result<ProgressBar> {
    styled("{msg} [{wide_bar}] {decimal_bytes} of {decimal_total_bytes}")
}

/// Its clock runs between the steps, which can be minutes apart.
pub(crate) fn of_steps() -> Result<ProgressBar> {
    let bar = styled("{elapsed_precise} [{bar:21}] {wide_msg}")?;
    bar.enable_steady_tick(Duration::from_millis(500));
    Ok(bar)
}

fn styled(template: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(template)?.progress_chars("=> ");
    Ok(ProgressBar::no_length().with_style(style))
}
