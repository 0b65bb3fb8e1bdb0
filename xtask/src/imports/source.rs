//! What the source of one module defines, imports and names.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, Meta, UseTree};

/// The segments of a path, such as `crate`, `model`, `Plan`.
pub type Segments = Vec<String>;

/// The names in one module. A `use` in a function counts as the module's.
#[derive(Default)]
pub struct Source {
    /// The items that another module can name.
    pub defined: BTreeSet<String>,
    /// The paths that `use` binds to each name. A module and a function can share a name.
    pub imports: BTreeMap<String, Vec<Segments>>,
    /// What comes before each `::*`.
    pub globs: Vec<Segments>,
    /// Every path, in a `use` or in code.
    pub paths: BTreeSet<Segments>,
    pub children: Vec<ItemMod>,
}

impl Source {
    /// Collects the names in a module's items, except in those that are only for tests.
    pub fn scan(items: &[Item]) -> Self {
        let mut source = Self::default();
        for item in items {
            source.defined.extend(name_of(item).map(ToString::to_string));
            source.visit_item(item);
        }
        source
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        if let Some(name) = alias.or_else(|| path.last().cloned()) {
            self.imports.entry(name).or_default().push(path.clone());
        }
        self.paths.insert(path);
    }

    /// A macro's arguments have no known grammar, so any names joined by `::` count as a path.
    fn add_paths_in_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut is_after_separator = false;
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    is_after_separator |= mark.spacing() == Spacing::Joint;
                    continue;
                }
                TokenTree::Ident(name) if is_after_separator => path.push(name.to_string()),
                TokenTree::Ident(name) => {
                    self.paths.insert(std::mem::replace(&mut path, vec![name.to_string()]));
                }
                TokenTree::Group(group) => self.add_paths_in_tokens(group.stream()),
                TokenTree::Punct(_) | TokenTree::Literal(_) => {
                    self.paths.insert(std::mem::take(&mut path));
                }
            }
            is_after_separator = false;
        }
        self.paths.insert(path);
    }
}

impl Visit<'_> for Source {
    fn visit_item(&mut self, item: &Item) {
        match item {
            _ if attributes_of(item).iter().any(is_test_only) => {}
            Item::Mod(child) => self.children.push(child.clone()),
            Item::Use(import) => self.add_use(Segments::new(), &import.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_paths_in_tokens(call.tokens.clone());
    }
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

/// The attributes of the kinds of item that tests are made of.
fn attributes_of(item: &Item) -> &[Attribute] {
    match item {
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

fn is_test_only(attribute: &Attribute) -> bool {
    let Meta::List(list) = &attribute.meta else { return false };
    let condition = list.tokens.to_string().replace(' ', "");
    list.path.is_ident("cfg")
        && (["test", "any(test,fuzzing)"].contains(&condition.as_str())
            || condition.starts_with("all(test,"))
}
