//! Rebuilds the crate when a file is added to a folder that it embeds.

fn main() {
    for folder in ["../boot-templates", "../migrations"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
