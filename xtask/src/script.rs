//! The linter and the type checker for the pages' scripts, and the linter for the
//! tests' Node programs.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{Run, command, files_under, root, scratch};
use crate::{packages, scorecard};

const FOLDERS: [&str; 2] = ["tracer/src/output/html/script", "tracer/src/daemon/http/pages/script"];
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
    let parts = FOLDERS.iter().map(|folder| files_under(&root().join(folder)));
    let parts = parts.collect::<Result<Vec<_>>>()?.concat();
    // The parts use each other's names, so ESLint gets them as one script.
    let code = parts.iter().filter(|part| part.extension() == Some("js".as_ref()));
    let whole: String = code.map(fs::read_to_string).collect::<Result<_, _>>()?;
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
