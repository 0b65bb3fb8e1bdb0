//! The linter and the type checker for the script of the HTML report, and the linter for the
//! tests' Node programs.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{Run, command, root, scratch};
use crate::{packages, scorecard};

/// In the order in which the page has them.
const PARTS: [&str; 5] = ["parts.js", "flame.js", "timeline.js", "requests.js", "page.js"];
const NODE_PROGRAMS: [&str; 3] = ["node/known.js", "node/tiers.js", "services/service.js"];
const TOOLS: [&str; 4] = ["@eslint/js@9", "eslint@9", "globals@16", "typescript@5"];
const ESLINT_CONFIG: &str = r#"import js from "@eslint/js";
import globals from "globals";
export default [
  js.configs.recommended,
  { files: ["page.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["*/**/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
"#;

/// Installs ESLint and TypeScript, and returns their folder.
pub fn install_tools() -> Result<PathBuf> {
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
    Ok(tools)
}

pub fn lint() -> Result<()> {
    let tools = install_tools()?;
    // The parts are one script, and use each other's names.
    let parts = PARTS.map(|part| root().join("tracer/src/output/html").join(part));
    let whole: String = parts.iter().map(fs::read_to_string).collect::<Result<_, _>>()?;
    fs::write(tools.join("page.js"), whole)?;
    fs::write(tools.join("eslint.config.mjs"), ESLINT_CONFIG)?;
    let mut programs = NODE_PROGRAMS.map(PathBuf::from).to_vec();
    for program in scorecard::sources("js")? {
        programs.push(program.strip_prefix(root().join("tests"))?.into());
    }
    for program in &programs {
        let copy = tools.join(program);
        fs::create_dir_all(copy.with_file_name(""))?;
        fs::copy(root().join("tests").join(program), copy)?;
    }
    let tool = |name| command(tools.join("node_modules/.bin").join(name));
    tool("eslint")
        .current_dir(&tools)
        .args(["--max-warnings=0", "page.js"])
        .args(programs)
        .run()?;
    tool("tsc")
        .args(["--noEmit", "--strict", "--allowJs", "--checkJs", "--target", "es2023"])
        .args(parts)
        .run()
}
