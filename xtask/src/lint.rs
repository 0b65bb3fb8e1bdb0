//! The formatter, the linters and the type checkers.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{Run, cargo, command, files_under, root, scratch};
use crate::{ebpf, fuzz, imports, packages, scorecard, script, testing};

pub const OTHER_SYSTEMS: [&str; 3] =
    ["aarch64-apple-darwin", "x86_64-unknown-freebsd", "x86_64-unknown-illumos"];
const LINTERS: &[&str] =
    &["cppcheck", "flake8", "golang-go", "mypy", "openjdk-17-jdk-headless", "shellcheck"];

/// Stands in for libFuzzer's crate, whose macro takes a function of bytes. The targets become
/// modules, in which their `no_main` has no use.
const FUZZ_PRELUDE: &str = "#![allow(unused_attributes)]
extern crate self as libfuzzer_sys;
#[macro_export]
macro_rules! fuzz_target { ($run:expr) => { const _: fn(&[u8]) = $run; }; }
";

/// Installs the linters.
pub fn fetch() -> Result<()> {
    packages::install(&[testing::TEST_PACKAGES, LINTERS].concat())?;
    script::install_tools()?;
    cargo_deny().map(drop)
}

pub fn run() -> Result<()> {
    fetch()?;
    imports::check()?;
    cargo().args(["fmt", "--all", "--check"]).run()?;
    cargo().args(["fmt", "--check", "--manifest-path", fuzz::MANIFEST]).run()?;
    clippy_on_fuzz_targets(&clippy_on_workspace()?)?;
    ebpf::cargo_for_bpf("clippy")?.args(["--", "-Dwarnings"]).run()?;
    command("cppcheck")
        .args(["--quiet", "--error-exitcode=1", "--enable=warning,portability", "tests/native"])
        .args(scorecard::sources("c")?)
        .run()?;
    command("/usr/bin/python3")
        .args([
            "-m",
            "flake8",
            "--max-line-length=100",
            "tests/d",
            "tests/python",
            "tests/services",
        ])
        .args(["tests/scorecard", "tests/scorecard/bin/load", "tests/drill"])
        .run()?;
    types_of_drill()?;
    // Two sets of the scorecard can have classes of one name.
    let programs = [vec!["tests/java/Known.java".into()], scorecard::sources("java")?].concat();
    for set in programs.chunk_by(|one, next| one.parent() == next.parent()) {
        command("javac")
            .args(["-Xlint:all", "-Werror", "-d"])
            .arg(scratch("lint/java"))
            .args(set)
            .run()?;
    }
    go()?;
    script::lint()?;
    command(cargo_deny()?)
        .args(["--all-features", "check", "licenses", "bans", "sources"])
        .run()?;
    command("shellcheck")
        .args([".ci/run", "tests/services/serve.sh", "tests/scorecard/bin/serve"])
        .args(["tests/drill/incident.sh", "packaging/kubernetes/reload-on-change.sh"])
        .args(scorecard::sources("sh")?)
        .args(
            files_under(&root().join("xtask"))?
                .iter()
                .filter(|path| path.extension() == Some("sh".as_ref())),
        )
        .args(files_under(&root().join("packaging/debian"))?)
        .run()
}

/// Returns the metadata of tracer's library, which includes what the fuzz targets call.
fn clippy_on_workspace() -> Result<PathBuf> {
    let messages = cargo()
        .args(["clippy", "--locked", "--workspace", "--all-targets"])
        .args(["--message-format=json-render-diagnostics", "--", "-Dwarnings", "--cfg=fuzzing"])
        .read()?;
    let is_library = |message: &Value| {
        let target = &message["target"];
        target["name"] == "tracer"
            && target["kind"][0] == "lib"
            && message["profile"]["test"] == false
    };
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str(line).ok());
    let library = messages.find(is_library).context("clippy has not checked tracer's library")?;
    Ok(library["filenames"][0].as_str().context("tracer's library has no metadata")?.into())
}

/// Through Cargo, their own workspace would check tracer and all of its dependencies once more.
fn clippy_on_fuzz_targets(library: &Path) -> Result<()> {
    let mut source = FUZZ_PRELUDE.to_owned();
    let files = files_under(&root().join("fuzz"))?;
    let is_target = |path: &&PathBuf| {
        path.parent() == Some(&root().join("fuzz")) && path.extension() == Some("rs".as_ref())
    };
    for (number, target) in files.iter().filter(is_target).enumerate() {
        source += &format!("#[path = {target:?}]\nmod target_{number};\n");
    }
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("targets.rs"), source)?;
    command("clippy-driver")
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "-Dwarnings"])
        .arg(format!("--extern=tracer={}", library.display()))
        .arg(format!("-Ldependency={}", library.with_file_name("").display()))
        .arg("--out-dir")
        .args([folder.path(), &folder.path().join("targets.rs")])
        .run()
}

/// Each release is a module of the same name, so the shop is checked with one at a time.
/// The clients of Redis and Postgres come without types.
fn types_of_drill() -> Result<()> {
    ["1", "2"].iter().try_for_each(|release| {
        command("/usr/bin/python3")
            .args(["-m", "mypy", "--strict", "--disable-error-code=import", "--no-error-summary"])
            .arg("--cache-dir")
            .arg(scratch("lint/mypy"))
            .args(["tests/drill/shop.py", "tests/drill/traffic.py"])
            .arg(format!("tests/drill/releases/{release}/pricing.py"))
            .run()
    })
}

/// gofmt's status is 0 even if it lists files.
fn go() -> Result<()> {
    command("sh")
        .args(["-c", "! gofmt -l tests/go tests/services tests/scorecard | grep ."])
        .run()?;
    let vet = || {
        let mut vet = command("go");
        vet.arg("vet").env("GO111MODULE", "off").env("GOCACHE", scratch("lint/go"));
        vet
    };
    vet().args(["./tests/go/known", "./tests/go/mixed", "./tests/services/go"]).run()?;
    // Each of these files is a program of its own.
    scorecard::sources("go")?.iter().try_for_each(|program| vet().arg(program).run())
}

/// conda-forge's build saves minutes.
fn cargo_deny() -> Result<PathBuf> {
    let prefix = scratch("tools/cargo-deny");
    let program = prefix.join("bin/cargo-deny");
    if !program.exists() && packages::from_conda(&prefix, &["cargo-deny"]).is_err() {
        cargo()
            .args(["install", "cargo-deny", "--locked", "--debug", "--root"])
            .arg(prefix)
            .run()?;
    }
    Ok(program)
}

/// With rustup's standard libraries, or else with ones built from source, which takes minutes.
pub fn other_systems(targets: &[String]) -> Result<()> {
    let is_prebuilt = command("rustup").args(["target", "add"]).args(targets).succeeds_quietly();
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
        .args(targets.iter().flat_map(|target| ["--target", target]))
        .run()
}
