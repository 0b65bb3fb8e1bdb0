//! What differs between the guests' architectures: the compiler, the kernel and the emulator.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::packages::{self, Archive};
use crate::shell::{Run, command, files_under, scratch};
use crate::testing;

const ARM64_TARGET: &str = "aarch64-unknown-linux-gnu";
pub const ARM64_COMPILER: &str = "aarch64-linux-gnu-gcc";
const ARM64_PACKAGES: &[&str] =
    &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-system-arm"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Machine {
    Amd64,
    Arm64,
}

impl Machine {
    fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// Returns the command that builds the end-to-end tests for it.
    pub fn end_to_end_tests(self) -> Result<Command> {
        let mut cargo = testing::end_to_end_tests();
        if self == Self::Arm64 {
            packages::install(ARM64_PACKAGES)?;
            command("rustup").args(["target", "add", ARM64_TARGET]).run()?;
            cargo.args(["--target", ARM64_TARGET]);
            cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", ARM64_COMPILER);
            cargo.env("CROSS_COMPILE", "aarch64-linux-gnu-");
        }
        Ok(cargo)
    }

    /// Returns the image of Debian's newest cloud kernel of the series.
    pub fn kernel(self, series: &str) -> Result<PathBuf> {
        let machine = self.name();
        let folder = scratch(&format!("guest/linux-{series}-{machine}"));
        if !folder.exists() {
            let archive = match (self, series) {
                (_, "5.10") => Archive::of("bullseye", machine)?,
                (Self::Amd64, "6.1" | "6.12") => Archive::own(),
                (_, "6.1") => Archive::of("bookworm", machine)?,
                (_, "6.12") => Archive::of("trixie", machine)?,
                _ => Archive::of("sid", machine)?,
            };
            // From Linux 7 on, Debian has the image in a package without the modules.
            let package = if series < "7" { "image" } else { "binary" };
            let version = series.replace('.', r"\.");
            let pattern = format!(r"^linux-{package}-{version}\.[0-9].*-cloud-{machine}$");
            let numbers = |name: &String| -> Vec<u32> {
                name.split(|c: char| !c.is_ascii_digit())
                    .filter_map(|digits| digits.parse().ok())
                    .collect()
            };
            let newest = archive.search(&pattern)?.into_iter().max_by_key(numbers);
            let package = newest.with_context(|| format!("apt has no cloud kernel {series}"))?;
            archive.unpack(&[&package], &folder)?;
        }
        let is_image = |path: &PathBuf| path.to_string_lossy().contains("/vmlinuz");
        files_under(&folder)?.into_iter().find(is_image).context("no kernel image")
    }

    /// The command, and the name of its console.
    pub fn emulator(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::Amd64 => (&["qemu-system-x86_64"], "ttyS0"),
            Self::Arm64 => {
                (&["qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a72"], "ttyAMA0")
            }
        }
    }
}
