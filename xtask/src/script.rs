//! The linter and the type checker for the script of the HTML report, and the linter for the
//! tests' Node programs.

use std::fs;

use anyhow::Result;

use crate::packages;
use crate::shell::{Run, command, root, scratch};

/// In the order in which the page has them.
const PARTS: [&str; 5] = ["parts.js", "flame.js", "timeline.js", "requests.js", "page.js"];
const NODE_PROGRAMS: [&str; 2] = ["known.js", "tiers.js"];
const TOOLS: [&str; 4] = ["@eslint/js@9", "eslint@9", "globals@16", "typescript@5"];
const ESLINT_CONFIG: &str = r#"import js from "@eslint/js";
import globals from "globals";
export default [
  js.configs.recommended,
  { files: ["page.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["known.js", "tiers.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
"#;

pub fn lint() -> Result<()> {
    if !command("npm").arg("--version").succeeds_quietly() {
        packages::install(&["npm"])?;
    }
    let tools = scratch("tools/node");
    if !tools.join("node_modules/.bin/tsc").exists() {
        fs::create_dir_all(&tools)?;
        command("npm")
            .args(["install", "--silent", "--no-audit", "--prefix"])
            .arg(&tools)
            .args(TOOLS)
            .run()?;
    }
    // The parts are one script, and use each other's names.
    let parts = PARTS.map(|part| root().join("tracer/src/output/html").join(part));
    let whole: String = parts.iter().map(fs::read_to_string).collect::<Result<_, _>>()?;
    fs::write(tools.join("page.js"), whole)?;
    fs::write(tools.join("eslint.config.mjs"), ESLINT_CONFIG)?;
    for program in NODE_PROGRAMS {
        fs::copy(root().join("tests/node").join(program), tools.join(program))?;
    }
    let tool = |name| command(tools.join("node_modules/.bin").join(name));
    tool("eslint")
        .current_dir(&tools)
        .args(["--max-warnings=0", "page.js"])
        .args(NODE_PROGRAMS)
        .run()?;
    tool("tsc")
        .args(["--noEmit", "--strict", "--allowJs", "--checkJs", "--target", "es2023"])
        .args(parts)
        .run()
}
