//! Embeds xterm.js if npm has fetched it. Without it, the console's page shows plain text.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    println!("cargo::rerun-if-env-changed=LARIAT_XTERM");
    // To watch a folder that is not there would have cargo build the crate anew every time.
    let fetched = Some(PathBuf::from("../node_modules/@xterm/xterm")).filter(|path| path.exists());
    let package = env::var_os("LARIAT_XTERM").map(PathBuf::from).or(fetched);

    for (folder, name) in [("lib", "xterm.mjs"), ("css", "xterm.css"), ("", "LICENSE")] {
        let mut content = String::new();
        if let Some(package) = &package {
            let path = package.join(folder).join(name);
            println!("cargo::rerun-if-changed={}", path.display());
            content = fs::read_to_string(&path).map_err(|error| {
                io::Error::other(format!("cannot read {} ({error}): run `npm ci`", path.display()))
            })?;
        }
        // Its source map is not embedded.
        fs::write(
            out.join(name),
            content.split("//# sourceMappingURL=").next().unwrap_or_default(),
        )?;
    }
    Ok(())
}
