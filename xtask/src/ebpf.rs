//! Building the checked-in eBPF object, with the same code wherever it is built.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::build::elf::{Builder, SectionData};
use sha2::{Digest, Sha256};

use crate::shell::{Run, cargo, command, files_under, root, scratch};

const RUST_VERSION: &str = "1.95.0";
const LINKER_VERSION: &str = "0.10.3";
const LIBRARY: &str = "lib/rustlib/src/rust/library";
const OBJECT: &str = "tracer/bpf/probes.o";
/// A digest of the sources from which the object was built.
const STAMP: &str = "tracer/bpf/probes.sha256";

pub fn build(check: bool) -> Result<()> {
    cargo_for_bpf("build")?.run()?;
    let object = without_dwarf(&fs::read(scratch("bpf/bpfel-unknown-none/ebpf/probes"))?)?;
    if check {
        let same = code_and_data(&fs::read(root().join(OBJECT))?)? == code_and_data(&object)?;
        ensure!(same, "{OBJECT} is not what its sources give: run `cargo xtask ebpf`");
    } else {
        fs::write(root().join(OBJECT), object)?;
        fs::write(root().join(STAMP), sources_digest()?)?;
    }
    Ok(())
}

/// `cargo SUBCOMMAND` for the kernel programs, with the tools that it needs fetched.
pub fn cargo_for_bpf(subcommand: &str) -> Result<Command> {
    let library = rust_library()?;
    let home = PathBuf::from(std::env::var_os("CARGO_HOME").context("run this through cargo")?);
    // The programs take every offset from the loader, so one object serves all architectures.
    let mut flags = vec![
        r#"--cfg=bpf_target_arch="x86_64""#.to_owned(),
        format!("-Clinker={}", linker()?.display()),
        "-Cdebuginfo=2".to_owned(),
        "-Clink-arg=--btf".to_owned(),
        // Otherwise every `memset` is a call of a loop over bytes.
        "-Clink-arg=--disable-expand-memcpy-in-order".to_owned(),
        "-Clink-arg=--export=count_user_stack".to_owned(),
        "-Ctarget-cpu=v3".to_owned(),
    ];
    let mut remap = |from: &std::path::Path, to| {
        flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    };
    remap(root(), "/tracer");
    // Cargo names what is inside the workspace by a relative path.
    remap(library.strip_prefix(root()).unwrap_or(&library), "/library");
    for registry in home.join("registry/src").read_dir()? {
        remap(&registry?.path(), "/crates");
    }

    let mut cargo = cargo_with_std(subcommand, "core")?;
    cargo
        .args(["--package=tracer-ebpf", "--features=bpf", "--profile=ebpf"])
        .args(["--target=bpfel-unknown-none", "--target-dir"])
        .arg(scratch("bpf"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(cargo)
}

/// `cargo SUBCOMMAND` for a target whose standard library has to be built from source.
pub fn cargo_with_std(subcommand: &str, crates: &str) -> Result<Command> {
    let mut cargo = cargo();
    cargo
        .args([subcommand, "--locked", &format!("-Zbuild-std={crates}")])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", rust_library()?)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    Ok(cargo)
}

/// The source of the standard library: rustup's, or else conda-forge's.
fn rust_library() -> Result<PathBuf> {
    let version = command("rustc").arg("--version").read()?;
    ensure!(
        version.split(' ').nth(1) == Some(RUST_VERSION),
        "the eBPF object is built with Rust {RUST_VERSION}: run `cargo +{RUST_VERSION} xtask …`"
    );
    let sysroot = PathBuf::from(command("rustc").args(["--print", "sysroot"]).read()?.trim());
    let fetched = scratch("tools/rust-src");
    let find = || {
        [&fetched, &sysroot]
            .map(|folder| folder.join(LIBRARY))
            .into_iter()
            .find(|path| path.exists())
    };

    if find().is_none()
        && !command("rustup").args(["component", "add", "rust-src"]).succeeds_quietly()
    {
        crate::packages::from_conda(&fetched, &[&format!("rust-src={RUST_VERSION}"), "--no-deps"])
            .context("cannot get rust-src from rustup or from conda-forge")?;
    }
    find().context("rust-src is missing: run `rustup component add rust-src`")
}

fn linker() -> Result<PathBuf> {
    let prefix = scratch(&format!("tools/bpf-linker-{LINKER_VERSION}"));
    let linker = prefix.join("bin/bpf-linker");
    if !linker.exists() {
        let package = format!("bpf-linker@{LINKER_VERSION}");
        cargo().args(["install", &package, "--locked", "--debug", "--root"]).arg(prefix).run()?;
    }
    Ok(linker)
}

/// Symbols, relocations and BTF stay: the loader needs them.
fn without_dwarf(object: &[u8]) -> Result<Vec<u8>> {
    let mut builder = Builder::read(object)?;
    let can_panic = builder.symbols.iter().any(|symbol| symbol.name.to_string().contains("panic"));
    ensure!(!can_panic, "a kernel program can panic: look for an index or a division");
    for section in &mut builder.sections {
        let name = section.name.strip_prefix(b".rel").unwrap_or(&section.name);
        section.delete = name.starts_with(b".debug");
    }
    builder.delete_orphans();
    // LLVM keeps the names of sections among those of symbols, and the writer keeps them apart.
    let names = builder.sections.add();
    (names.name, names.sh_type) = (".shstrtab".into(), object::elf::SHT_STRTAB);
    names.data = SectionData::SectionString;
    let mut stripped = Vec::new();
    builder.write(&mut stripped)?;
    Ok(stripped)
}

/// Symbols are left out: Cargo hashes the path of `core` into their names.
fn code_and_data(object: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let builder = Builder::read(object)?;
    let loaded = builder.sections.iter().filter(|section| section.is_alloc());
    let contents = loaded.filter_map(|section| match &section.data {
        SectionData::Data(bytes) => Some((section.name.to_string(), bytes.to_vec())),
        _ => None,
    });
    Ok(contents.collect())
}

fn sources_digest() -> Result<String> {
    let mut digest = Sha256::new();
    for file in files_under(&root().join("tracer-ebpf/src"))? {
        digest.update(file.strip_prefix(root())?.as_os_str().as_encoded_bytes());
        digest.update(fs::read_to_string(file)?.replace("\r\n", "\n"));
    }
    Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).chain(["\n".into()]).collect())
}

#[test]
fn the_checked_in_object_is_built_from_the_present_sources() -> Result<()> {
    let stamp = fs::read_to_string(root().join(STAMP))?;
    assert_eq!(stamp.trim(), sources_digest()?.trim(), "run `cargo xtask ebpf`");
    Ok(())
}
