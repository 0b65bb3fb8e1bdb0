//! The formatter, the linters and the type checkers.

use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{Run, cargo, command, files_under, root, scratch};
use crate::{ebpf, fuzz, imports, packages, script, testing};

const OTHER_SYSTEMS: [&str; 3] =
    ["aarch64-apple-darwin", "x86_64-unknown-freebsd", "x86_64-unknown-illumos"];

pub fn run() -> Result<()> {
    packages::install(&[testing::TEST_PACKAGES, &["cppcheck", "flake8", "shellcheck"]].concat())?;
    packages::install(&["golang-go", "openjdk-17-jdk-headless"])?;
    imports::check()?;
    cargo().args(["fmt", "--all", "--check"]).run()?;
    cargo().args(["fmt", "--check", "--manifest-path", fuzz::MANIFEST]).run()?;
    cargo()
        .args(["clippy", "--locked", "--workspace", "--all-targets", "--", "-Dwarnings"])
        .run()?;
    fuzz::pin_dependencies()?;
    cargo()
        .args([
            "clippy",
            "--no-default-features",
            "--manifest-path",
            fuzz::MANIFEST,
            "--target-dir",
        ])
        .arg(scratch("fuzz/lint"))
        .env("RUSTFLAGS", "--cfg fuzzing")
        .args(["--", "-Dwarnings"])
        .run()?;
    ebpf::cargo_for_bpf("clippy")?.args(["--", "-Dwarnings"]).run()?;
    command("cppcheck")
        .args(["--quiet", "--error-exitcode=1", "--enable=warning,portability", "tests/native"])
        .run()?;
    command("/usr/bin/python3")
        .args(["-m", "flake8", "--max-line-length=100", "tests/python"])
        .run()?;
    command("javac")
        .args(["-Xlint:all", "-Werror", "tests/java/Known.java", "-d"])
        .arg(scratch("lint/java"))
        .run()?;
    go()?;
    script::lint()?;
    command(cargo_deny()?)
        .args(["--all-features", "check", "licenses", "bans", "sources"])
        .run()?;
    command("shellcheck")
        .arg(".ci/run")
        .args(
            files_under(&root().join("xtask"))?
                .iter()
                .filter(|path| path.extension() == Some("sh".as_ref())),
        )
        .args(files_under(&root().join("packaging/debian"))?)
        .run()
}

/// gofmt's status is 0 even if it lists files.
fn go() -> Result<()> {
    command("sh").args(["-c", "! gofmt -l tests/go | grep ."]).run()?;
    command("go")
        .args(["vet", "./tests/go/known", "./tests/go/mixed"])
        .env("GO111MODULE", "off")
        .env("GOCACHE", scratch("lint/go"))
        .run()
}

/// conda-forge's build saves minutes.
fn cargo_deny() -> Result<PathBuf> {
    let prefix = scratch("tools/cargo-deny");
    let program = prefix.join("bin/cargo-deny");
    let mut fetch = packages::from_conda(&prefix, "cargo-deny");
    if !program.exists() && !fetch.succeeds_quietly() {
        cargo()
            .args(["install", "cargo-deny", "--locked", "--debug", "--root"])
            .arg(prefix)
            .run()?;
    }
    Ok(program)
}

/// With rustup's standard libraries, or else with ones built from source, which takes minutes.
pub fn other_systems() -> Result<()> {
    let is_prebuilt =
        command("rustup").args(["target", "add"]).args(OTHER_SYSTEMS).succeeds_quietly();
    let mut check = if is_prebuilt {
        let mut check = cargo();
        check.args(["check", "--locked"]);
        check
    } else {
        ebpf::cargo_with_std("check", "std")?
    };
    check
        .args(["--package=tracer", "--package=xtask", "--keep-going", "--target-dir"])
        .arg(scratch("other-systems"))
        .args(OTHER_SYSTEMS.iter().flat_map(|target| ["--target", target]))
        .run()
}
