//! The manual pages and the shells' completions, for those who make packages.

use std::fs;
use std::path::Path;

use anyhow::Result;
use clap_complete::Shell;

/// Writes the manual pages, and completions for bash, fish and zsh, to `folder`, which is created
/// if it is missing.
pub fn write(mut command: clap::Command, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    clap_mangen::generate_to(command.clone(), folder)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut command, "tracer", folder)?;
    }
    Ok(())
}
