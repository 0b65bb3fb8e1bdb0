//! The modules of a crate, and which of them defines the item that a path names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::source::{Segments, Source};

/// Gives the text of a file.
type Reader<'a> = &'a dyn Fn(&Path) -> Result<String>;

/// The modules of a crate, by their paths from its root.
pub struct Crate(BTreeMap<Segments, Module>);

struct Module {
    file: PathBuf,
    source: Source,
}

/// One module's use of an item of the same crate.
pub struct Reference<'a> {
    pub user: &'a [String],
    /// The item, as the user spells it.
    pub path: &'a [String],
    /// The module from which the user takes the item, which may only re-export it.
    pub exporter: &'a [String],
    pub definer: &'a [String],
}

/// What a path leads to.
enum Target<'a> {
    Module(&'a [String]),
    Item { exporter: &'a [String], definer: &'a [String] },
}

/// The names that are being looked up, each with its module. Imports can lead back to themselves.
type Pending<'a> = BTreeSet<(&'a [String], &'a str)>;

impl Crate {
    /// Parses the crate's root file and all the modules that it declares, except those for tests.
    pub fn read(root_file: &Path, read: Reader<'_>) -> Result<Self> {
        let mut modules = Self(BTreeMap::new());
        let items = parse(root_file, &read(root_file)?)?;
        modules.add(Segments::new(), root_file, &root_file.with_file_name(""), &items, read)?;
        Ok(modules)
    }

    /// Adds a module, and its children from `folder`.
    fn add(
        &mut self,
        module: Segments,
        file: &Path,
        folder: &Path,
        items: &[syn::Item],
        read: Reader<'_>,
    ) -> Result<()> {
        let source = Source::scan(items);
        for declaration in &source.children {
            let name = declaration.ident.to_string();
            let folder = folder.join(&name);
            let child = [module.clone(), vec![name]].concat();
            if let Some((_, items)) = &declaration.content {
                self.add(child, file, &folder, items, read)?;
                continue;
            }
            let read_file = |file: PathBuf| read(&file).map(|text| (file, text));
            let (file, text) = read_file(folder.join("mod.rs"))
                .or_else(|_| read_file(folder.with_extension("rs")))?;
            self.add(child, &file, &folder, &parse(&file, &text)?, read)?;
        }
        self.0.insert(module, Module { file: file.into(), source });
        Ok(())
    }

    /// Gives the file that holds a module.
    pub fn file(&self, module: &[String]) -> &Path {
        &self.0[module].file
    }

    /// Lists the names of the modules directly below the root.
    pub fn top_modules(&self) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|module| module.len() == 1).flatten()
    }

    /// Lists every use of an item of this crate.
    pub fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        self.0.iter().flat_map(move |(user, module)| {
            module.source.paths.iter().filter_map(move |path| {
                match self.resolve(user, path, false, &mut Pending::new())? {
                    Target::Item { exporter, definer } => {
                        Some(Reference { user, path, exporter, definer })
                    }
                    Target::Module(_) => None,
                }
            })
        })
    }

    /// Follows a path from `start`. Gives `None` for a local name, or one of another crate.
    /// `is_prefix` says that more segments follow, so that the last one is not a function.
    fn resolve<'a>(
        &'a self,
        start: &'a [String],
        path: &'a [String],
        is_prefix: bool,
        pending: &mut Pending<'a>,
    ) -> Option<Target<'a>> {
        let mut module = start;
        for (index, name) in path.iter().enumerate() {
            let is_prefix = is_prefix || index + 1 < path.len();
            module = match name.as_str() {
                "crate" => &[],
                "self" => module,
                "super" => module.split_last()?.1,
                _ => match self.look_up(module, name, is_prefix, pending) {
                    Some(Target::Module(child)) => child,
                    Some(Target::Item { definer, .. }) => {
                        return Some(Target::Item { exporter: module, definer });
                    }
                    None if index == 0 || self.0[module].source.imports.contains_key(name) => {
                        return None;
                    }
                    // The code compiles, so a macro defines the item.
                    None => return Some(Target::Item { exporter: module, definer: module }),
                },
            };
        }
        Some(Target::Module(module))
    }

    /// Finds what one name means in a module.
    fn look_up<'a>(
        &'a self,
        module: &'a [String],
        name: &'a String,
        is_prefix: bool,
        pending: &mut Pending<'a>,
    ) -> Option<Target<'a>> {
        let source = &self.0[module].source;
        let child = self.0.get_key_value(&[module, std::slice::from_ref(name)].concat());
        let child = child.map(|(child, _)| Target::Module(child));
        if is_prefix && child.is_some() {
            return child;
        }
        if source.defined.contains(name) {
            return Some(Target::Item { exporter: module, definer: module });
        }
        if !pending.insert((module, name)) {
            return None;
        }
        let mut imports = source.imports.get(name).into_iter().flatten();
        let imported = imports.find_map(|path| self.resolve(module, path, is_prefix, pending));
        let target = imported.or(child).or_else(|| {
            source.globs.iter().find_map(|glob| {
                match self.resolve(module, glob, true, pending)? {
                    Target::Module(other) => self.look_up(other, name, is_prefix, pending),
                    Target::Item { .. } => None,
                }
            })
        });
        pending.remove(&(module, name.as_str()));
        target
    }
}

fn parse(file: &Path, text: &str) -> Result<Vec<syn::Item>> {
    Ok(syn::parse_file(text).with_context(|| format!("cannot parse {}", file.display()))?.items)
}
