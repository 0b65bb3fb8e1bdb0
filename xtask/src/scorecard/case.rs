//! The cases, as a set's `cases.json` describes them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{files_under, root};

const CAUSES: &str = "cpu runnable throttled stolen disk page_fault lock kernel network \
    other_process stopped sleep idle child none gc memory";
const KEYS: &str = "about backends start run load cause words follow curable quick";

/// A program with one planted cause, or a healthy one. `tests/scorecard/README.md` has the fields.
pub struct Case {
    pub set: String,
    pub name: String,
    pub backends: Vec<String>,
    pub command: String,
    /// Whether `tracer run` starts the command, which then ends by itself.
    pub is_batch: bool,
    pub load: Option<String>,
    pub causes: Vec<String>,
    pub words: Vec<String>,
    pub follow: bool,
    pub is_fixable: bool,
    pub is_quick: bool,
}

impl Case {
    /// The name that is printed, and that filters match.
    pub fn title(&self) -> String {
        format!("{}/{}", self.set, self.name)
    }

    fn parse(set: &str, name: &str, fields: &Value) -> Result<Self> {
        for key in fields.as_object().context("a case must be an object")?.keys() {
            ensure!(KEYS.split(' ').any(|known| known == key), "`{key}` is not one of: {KEYS}");
        }
        let causes = strings(fields, "cause")?;
        ensure!(!causes.is_empty(), "`cause` is missing");
        for cause in &causes {
            ensure!(
                CAUSES.split(' ').any(|known| known == cause),
                "`{cause}` is not one of: {CAUSES}"
            );
        }
        let text = |key: &str| fields[key].as_str().map(String::from);
        Ok(Self {
            set: set.into(),
            name: name.into(),
            backends: strings(fields, "backends")?,
            command: text("run").or(text("start")).context("`start` or `run` is missing")?,
            is_batch: text("run").is_some(),
            load: text("load"),
            causes,
            words: strings(fields, "words")?,
            follow: fields["follow"] == true,
            is_fixable: fields["curable"] == true,
            is_quick: fields["quick"] == true,
        })
    }
}

fn strings(fields: &Value, key: &str) -> Result<Vec<String>> {
    let Some(list) = fields.get(key) else { return Ok(Vec::new()) };
    serde_json::from_value(list.clone())
        .with_context(|| format!("`{key}` must be a list of strings"))
}

/// The folder that has the sets.
pub fn folder() -> PathBuf {
    root().join("tests/scorecard")
}

/// The files of all sets that have this extension.
pub fn sources(extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = files_under(&folder())?;
    files.retain(|path| path.extension() == Some(extension.as_ref()));
    Ok(files)
}

/// The cases of the named sets, or of all if none is named.
pub fn read(sets: &[String]) -> Result<Vec<Case>> {
    let mut sets = sets.to_vec();
    if sets.is_empty() {
        let lists = sources("json")?.into_iter().filter(|path| path.ends_with("cases.json"));
        sets.extend(lists.filter_map(|path| Some(path.parent()?.file_name()?.to_str()?.into())));
    }
    let mut cases = Vec::new();
    for set in &sets {
        let path = folder().join(set).join("cases.json");
        cases.extend(read_set(set, &path).with_context(|| format!("in {}", path.display()))?);
    }
    Ok(cases)
}

fn read_set(set: &str, path: &Path) -> Result<Vec<Case>> {
    let list: serde_json::Map<String, Value> = serde_json::from_slice(&fs::read(path)?)?;
    list.iter()
        .map(|(name, fields)| Case::parse(set, name, fields).with_context(|| format!("in {name}")))
        .collect()
}
