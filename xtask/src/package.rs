//! The Debian package, and a static binary to copy onto any server.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::packages;
use crate::shell::{Run, cargo, command, files_under, root, scratch};

/// From the repository, to the package. `tracer.toml` must stay as it was released: dpkg stops an upgrade
/// with a question if both the package and the administrator have changed it.
const FILES: &[(&str, &str)] = &[
    ("packaging/tracer.service", "lib/systemd/system/tracer.service"),
    ("packaging/tracer.sysusers", "usr/lib/sysusers.d/tracer.conf"),
    ("packaging/tracer.toml", "etc/tracer/tracer.toml"),
    ("packaging/stacks.conf", "usr/share/tracer/stacks.conf"),
    ("packaging/prometheus/alerts.yml", "usr/share/tracer/alerts.yml"),
    ("packaging/grafana/dashboard.json", "usr/share/tracer/dashboard.json"),
    ("README.md", "usr/share/doc/tracer/README.md"),
    ("LICENSE-MIT", "usr/share/doc/tracer/copyright"),
];
const COMPLETIONS: &[(&str, &str)] = &[
    ("tracer.bash", "usr/share/bash-completion/completions/tracer"),
    ("tracer.fish", "usr/share/fish/vendor_completions.d/tracer.fish"),
    ("_tracer", "usr/share/zsh/vendor-completions/_tracer"),
];

pub fn release() -> Result<()> {
    cargo().args(["build", "--locked", "--release", "-p", "tracer"]).run()?;
    println!("{}", deb(&scratch("release/tracer"), &scratch("package"), "xz")?.display());
    println!("{}", static_binary()?.display());
    Ok(())
}

/// It has the C library of this machine in it, so Rust needs no further target.
fn static_binary() -> Result<PathBuf> {
    let machine = std::env::consts::ARCH;
    // With a target, the flag is not for the macros, which are shared libraries.
    let target = format!("{machine}-unknown-linux-gnu");
    let mut build = cargo();
    build.args(["build", "--locked", "--release", "-p", "tracer", "--target", &target]);
    build.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static").run()?;
    let binary = scratch(&format!("package/tracer-{machine}"));
    command("strip")
        .arg(scratch(&format!("{target}/release/tracer")))
        .arg("-o")
        .arg(&binary)
        .run()?;
    Ok(binary)
}

/// Packs `binary`, and gives the path of the package, which is in `folder`.
pub fn deb(binary: &Path, folder: &Path, compression: &str) -> Result<PathBuf> {
    packages::install(&["binutils", "dpkg-dev"])?;
    let work = tempfile::tempdir()?;
    let tree = work.path().join("debian/tracer");
    let manuals = work.path().join("manuals");
    let install = |from: &Path, to: &str, mode| {
        command("install").args(["-D", "-m", mode]).arg(from).arg(tree.join(to)).run()
    };
    let install_under = |from: &Path, to: &str, mode| {
        install(from, &format!("{to}/{}", from.file_name().context("no name")?.display()), mode)
    };
    install(binary, "usr/bin/tracer", "755")?;
    command("strip").arg(tree.join("usr/bin/tracer")).run()?;
    FILES.iter().try_for_each(|(from, to)| install(&root().join(from), to, "644"))?;
    for (from, to, mode) in
        [("docs", "usr/share/doc/tracer", "644"), ("packaging/debian", "DEBIAN", "755")]
    {
        files_under(&root().join(from))?
            .iter()
            .try_for_each(|file| install_under(file, to, mode))?;
    }
    command(binary).arg("write-manuals").arg(&manuals).run()?;
    COMPLETIONS.iter().try_for_each(|(from, to)| install(&manuals.join(from), to, "644"))?;
    for page in files_under(&manuals)?.iter().filter(|path| path.extension() == Some("1".as_ref()))
    {
        command("gzip").arg("-9n").arg(page).run()?;
        install_under(&page.with_added_extension("gz"), "usr/share/man/man1", "644")?;
    }

    let architecture = command("dpkg").arg("--print-architecture").read()?.trim().to_owned();
    fs::write(tree.join("DEBIAN/control"), control(work.path(), &tree, &architecture)?)?;
    fs::write(tree.join("DEBIAN/conffiles"), "/etc/tracer/tracer.toml\n")?;
    fs::create_dir_all(folder)?;
    let deb = folder.join(format!("tracer_{}_{architecture}.deb", env!("CARGO_PKG_VERSION")));
    let mut build = command("dpkg-deb");
    build.args(["--root-owner-group", "-Z", compression, "--build"]).arg(tree).arg(&deb).read()?;
    Ok(deb)
}

fn control(work: &Path, tree: &Path, architecture: &str) -> Result<String> {
    // dpkg-shlibdeps wants to be in a source package.
    fs::write(work.join("debian/control"), "")?;
    let mut find = command("dpkg-shlibdeps");
    let libraries = find.current_dir(work).arg("-O").arg(tree.join("usr/bin/tracer")).read()?;
    let libraries = libraries.trim().trim_start_matches("shlibs:Depends=");
    let sizes = files_under(tree)?.into_iter().filter_map(|file| file.metadata().ok());
    let size: u64 = sizes.map(|metadata| metadata.len().div_ceil(1024)).sum();
    Ok(format!(
        "Package: tracer\nVersion: {}\nArchitecture: {architecture}\nMaintainer: The tracer project\n\
         Installed-Size: {size}\nDepends: {libraries}\nRecommends: procps, systemd\n\
         Section: admin\nPriority: optional\n\
         Description: live tracer that says where a program's time went\n \
         It attaches eBPF programs to running processes, or serves metrics of every\n \
         service and container to Prometheus.\n",
        env!("CARGO_PKG_VERSION")
    ))
}
