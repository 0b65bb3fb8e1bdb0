//! What the guest needs in order to run the DaemonSet's container: containerd, the image's files
//! in `/container/image`, and the manifest as JSON.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::tree::Tree;
use crate::packages;
use crate::shell::{Run, command, root};

/// Each program, after its package.
const RUNTIME: &[(&str, &str)] = &[
    ("containerd", "containerd"),
    ("containerd", "containerd-shim-runc-v2"),
    ("containerd", "ctr"),
    ("runc", "runc"),
];
/// These and their libraries stand in for the base image, which would take a registry.
const BASE_PROGRAMS: &[&str] = &["/bin/sh", "/usr/bin/cat", "/usr/bin/sleep"];
const BUILT_BINARY: &str = "/src/target/release/tracer";
const YAML_TO_JSON: &str =
    "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(open(sys.argv[1])))))";

/// Adds all of that to `tree`, with `tracer` in the place of what the Dockerfile would build.
pub fn add(tree: &Tree, tracer: &Path) -> Result<()> {
    packages::install(&["libseccomp2", "python3-yaml"])?;
    for (package, program) in RUNTIME {
        let path = packages::programs_of(package)?.join(program);
        tree.add_program_as(&path, &Path::new("/usr/bin").join(program))?;
    }
    let mut convert = command("/usr/bin/python3");
    convert.args(["-c", YAML_TO_JSON, "packaging/kubernetes/daemonset.yml"]);
    tree.write("container/manifest.json", convert.read()?)?;
    lay_out(&Tree(tree.0.join("container/image")), tracer)
}

/// Follows the `COPY` lines of the Dockerfile's last stage.
fn lay_out(image: &Tree, tracer: &Path) -> Result<()> {
    BASE_PROGRAMS.iter().try_for_each(|program| image.add_program(program.as_ref()))?;
    let dockerfile = fs::read_to_string(root().join("packaging/kubernetes/Dockerfile"))?;
    let (_, last_stage) =
        dockerfile.rsplit_once("\nFROM ").context("the Dockerfile has no FROM")?;
    for line in last_stage.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["COPY", "--from=build", BUILT_BINARY, to] => {
                image.add_program_as(tracer, to.as_ref())?
            }
            ["COPY", from, to] => image.add_file_as(&root().join(from), to.as_ref())?,
            ["ADD" | "COPY" | "RUN", ..] => bail!("the guest's image cannot follow `{line}`"),
            _ => {}
        }
    }
    Ok(())
}
