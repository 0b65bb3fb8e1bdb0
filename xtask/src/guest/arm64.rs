//! The programs of an arm64 guest, which cannot run this machine's. It also has Go, Java and Node,
//! as nothing else runs their tests on that CPU.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::machine::ARM64_COMPILER;
use super::tree::Tree;
use crate::packages::Archive;
use crate::shell::{Run, command, files_under, root, scratch};
use crate::{pythons, runtimes};

/// The system is Debian 13, which is the first whose Node tracer can read.
const SYSTEM: &[&str] = &[
    "base-files",
    "busybox-static",
    "curl",
    "libc6-dbg",
    "nodejs",
    "openjdk-25-jre-headless",
    "python3",
    "strace",
    "util-linux",
];
/// Older runtimes, which work with its libraries.
const OLDER: [(&str, &[&str]); 2] = [
    ("bullseye", pythons::WITH_USDT),
    (
        "bookworm",
        &[
            "libpython3.11-minimal",
            "libpython3.11-stdlib",
            "openjdk-17-jre-headless",
            "python3-minimal",
            "python3.11-minimal",
        ],
    ),
];
const UNUSED: [&str; 3] = ["usr/share/doc", "usr/share/locale", "usr/share/man"];
/// `init.sh` reads these.
const VARIABLES: &str = "\
export TRACER_GOS=/built/go/1.19:/built/go/1.26
export TRACER_PYTHONS=/usr/bin/python3:/usr/bin/python3.9:/usr/bin/python3.13
export TRACER_JAVAS=/usr/lib/jvm/java-17-openjdk-arm64/bin/java:/usr/lib/jvm/java-25-openjdk-arm64/bin/java
";

/// Adds the system to `tree`, with the runtimes and their workloads.
pub fn add(tree: &Tree) -> Result<()> {
    let system = scratch("guest/system-arm64");
    let unpacked = system.join("etc/unpacked");
    let wanted = format!("{SYSTEM:?} {OLDER:?}");
    if !fs::read_to_string(&unpacked).is_ok_and(|packages| packages == wanted) {
        command("rm").arg("-rf").arg(&system).run()?;
        Archive::of("trixie", "arm64")?.unpack_with_dependencies(SYSTEM, &system)?;
        for (release, packages) in OLDER {
            Archive::of(release, "arm64")?.unpack(packages, &system)?;
        }
        UNUSED.iter().try_for_each(|folder| fs::remove_dir_all(system.join(folder)))?;
        fs::write(unpacked, wanted)?;
    }
    command("cp").arg("-aT").arg(system).arg(&tree.0).run()?;
    fs::write(tree.0.join("etc/runtimes"), VARIABLES)?;
    for language in ["go", "java", "node"] {
        let sources = files_under(&root().join("tests").join(language))?;
        sources.iter().try_for_each(|source| tree.add_file(source))?;
    }
    // A compiler would take too long in an emulator.
    let built = tree.0.join("built");
    runtimes::install()?;
    let mut javac = command("javac");
    javac.args(["--release", "17", "tests/java/Known.java", "-d"]).arg(built.join("java")).run()?;
    build_go("/usr/bin/go".as_ref(), &built.join("go/1.19"))?;
    build_go(&runtimes::from_conda("go=1.26", "go")?, &built.join("go/1.26"))
}

fn build_go(go: &Path, folder: &Path) -> Result<()> {
    [("known", "-ldflags=-s -w"), ("mixed", "-buildmode=pie")].iter().try_for_each(
        |(name, flag)| {
            let mut build = command(go);
            build.args(["build", flag, "-o"]).arg(folder.join(name));
            build.envs([("GOARCH", "arm64"), ("GO111MODULE", "off"), ("CGO_ENABLED", "1")]);
            build.env("CC", ARM64_COMPILER).env("GOCACHE", scratch("guest/go-cache"));
            build.current_dir(root().join("tests/go").join(name)).run()
        },
    )
}
