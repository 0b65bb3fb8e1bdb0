//! Fuzzing each reader, each protocol and the D compiler, from its samples.

use anyhow::{Context, Result};

use crate::shell::{Run, cargo, root, scratch};

pub const MANIFEST: &str = "fuzz/Cargo.toml";

#[derive(clap::Args)]
pub struct Options {
    /// Folders of `fuzz/samples` [default: all]
    readers: Vec<String>,
    /// For each.
    #[arg(long, default_value_t = 10)]
    minutes: u32,
}

/// To the versions that the product has.
pub fn pin_dependencies() -> Result<()> {
    std::fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    Ok(())
}

pub fn run(options: &Options) -> Result<()> {
    let tools = scratch("tools/fuzz");
    if !tools.join("bin/cargo-fuzz").exists() {
        cargo()
            .args(["install", "cargo-fuzz", "--locked", "--debug", "--root"])
            .arg(&tools)
            .run()?;
    }
    pin_dependencies()?;
    for samples in root().join("fuzz/samples").read_dir()? {
        let samples = samples?.path();
        let name = samples.file_name().and_then(|name| name.to_str()).context("no name")?;
        if !options.readers.is_empty() && !options.readers.iter().any(|reader| reader == name) {
            continue;
        }
        let corpus = scratch("fuzz/corpus").join(name);
        std::fs::create_dir_all(&corpus)?;
        let targets = match name {
            "d" => &["syntax", "script"][..],
            "http" | "http2" | "mysql" | "postgres" | "redis" | "tls" => &["conversation"],
            _ => &["report"],
        };
        for target in targets {
            // The readers have no unsafe code, so stable Rust without a sanitizer will do.
            crate::shell::command(tools.join("bin/cargo-fuzz"))
                .args(["fuzz", "run", "--sanitizer", "none", "--debug-assertions"])
                .args(["--codegen-units", "16", "--target-dir"])
                .arg(scratch("fuzz"))
                .arg(target)
                .args([&corpus, &samples])
                .args(["--", "-timeout=10", "-malloc_limit_mb=1024"])
                .args(["-verbosity=0", "-print_final_stats=1"])
                .arg(format!("-max_total_time={}", 60 * options.minutes))
                .run()?;
        }
    }
    Ok(())
}
