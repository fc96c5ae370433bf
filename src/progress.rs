//! For commands that wait. Their bars go to standard error, and only if that is a terminal.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use crate::client;

/// How long `--wait` bears with a server that does not answer.
const PATIENCE: Duration = Duration::from_secs(300);

/// When the server last answered.
pub(crate) struct Patience(Instant);

impl Patience {
    pub(crate) fn new() -> Self {
        Self(Instant::now())
    }

    /// None for a failure that may pass, so ask again.
    pub(crate) fn bear<T>(&mut self, answer: Result<T>) -> Result<Option<T>> {
        match answer {
            Err(error) if client::is_passing(&error) && self.0.elapsed() < PATIENCE => Ok(None),
            answer => {
                self.0 = Instant::now();
                answer.map(Some)
            }
        }
    }
}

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
