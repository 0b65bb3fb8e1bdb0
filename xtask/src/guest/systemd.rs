//! What the guest needs in order to boot systemd and install the package.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::tree::Tree;
use crate::shell::{Run, command, scratch};
use crate::{package, packages};

const PROGRAMS: &[&str] = &[
    "/lib/systemd/systemd",
    "/lib/systemd/systemd-journald",
    "/usr/bin/dpkg",
    "/usr/bin/dpkg-deb",
    "/usr/bin/dpkg-split",
    "/usr/bin/journalctl",
    "/usr/bin/systemctl",
    "/usr/bin/systemd-sysusers",
    "/usr/bin/tar",
    "/sbin/ldconfig",
];
/// From systemd 255 on.
const EXECUTOR: &str = "/lib/systemd/systemd-executor";
const UNITS: &[&str] = &[
    "basic.target",
    "multi-user.target",
    "sysinit.target",
    "systemd-journald.service",
    "systemd-journald.socket",
];
const TESTS_UNIT: &str = "[Unit]\nWants=systemd-journald.service\nAfter=systemd-journald.service\n\
                          [Service]\nExecStart=/init\nStandardOutput=tty\n";

pub fn add(tree: &Tree, tracer: &Path) -> Result<()> {
    packages::install(&["systemd"])?;
    let executor = Some(Path::new(EXECUTOR)).filter(|path| path.exists());
    PROGRAMS
        .iter()
        .map(Path::new)
        .chain(executor)
        .try_for_each(|program| tree.add_program(program))?;
    UNITS
        .iter()
        .try_for_each(|unit| tree.add_file(&Path::new("/lib/systemd/system").join(unit)))?;
    tree.write("lib/systemd/system/tests.service", TESTS_UNIT)?;
    tree.write("etc/machine-id", "0123456789abcdef0123456789abcdef\n")?;
    tree.write("etc/os-release", "ID=debian\n")?;

    // The guest has these libraries, so the package's dependencies on them are met.
    let status = command("dpkg-query").args(["--status", "libc6", "libgcc-s1"]).read()?;
    let own_needs = |line: &&str| line.starts_with("Depends:") || line.starts_with("Pre-Depends:");
    let status = status.lines().filter(|line| !own_needs(line)).flat_map(|line| [line, "\n"]);
    tree.write("var/lib/dpkg/status", status.collect::<String>())?;
    tree.write("var/lib/dpkg/updates/.keep", "")?;
    tree.write("tracer.deb", fs::read(package::deb(tracer, &scratch("guest"), "none")?)?)
}
