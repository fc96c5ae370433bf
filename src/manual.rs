//! `lariat completions` and `lariat man`.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, output::Output};

pub(crate) fn completions(shell: Shell) -> Result<()> {
    // Not straight to standard output: the generator panics if its reader has left.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lariat", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub(crate) fn man(out: Output, dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), dir))
        .with_context(|| format!("cannot write the pages to {}", dir.display()))?;
    out.done(format!("wrote lariat.1 and a page for each command to {}", dir.display()))
}
