//! Probe descriptions, and what they match.

use globset::{Glob, GlobMatcher};

use super::{Part, Site};

/// Each system has its own name for the kernel.
const KERNEL_MODULES: &str = "vmlinux genunix unix kernel mach_kernel freebsd";

pub struct Description {
    parts: [String; 4],
    matchers: [GlobMatcher; 4],
}

impl Description {
    /// Parses `provider:module:function:name`, in which each part is a glob and leading parts may
    /// be left out. `last` is the part that the text ends with, and so what one without a colon
    /// names.
    pub fn parse(text: &str, last: Part) -> Result<Self, String> {
        let given: Vec<_> = text.split(':').collect();
        let first = (last as usize + 1)
            .checked_sub(given.len())
            .ok_or("this has too many parts; a probe is provider:module:function:name")?;
        let parts = [0, 1, 2, 3].map(|part: usize| {
            part.checked_sub(first).and_then(|index| given.get(index)).copied().unwrap_or_default()
        });
        let matchers = parts.map(|pattern| {
            Glob::new(if pattern.is_empty() { "*" } else { pattern })
                .map(|glob| glob.compile_matcher())
        });
        let [Ok(provider), Ok(module), Ok(function), Ok(name)] = matchers else {
            return Err("this pattern cannot be read".into());
        };
        Ok(Self { parts: parts.map(String::from), matchers: [provider, module, function, name] })
    }

    /// Returns one part as it was written.
    pub(super) fn text(&self, part: Part) -> &str {
        &self.parts[part as usize]
    }

    /// Returns the provider's name without its pid.
    pub(super) fn family(&self) -> &str {
        let is_of_pid = |character: char| character.is_ascii_digit() || character == '*';
        self.text(Part::Provider).trim_end_matches(is_of_pid)
    }

    /// Tells whether one part's pattern matches the text.
    pub(super) fn matches(&self, part: Part, text: &str) -> bool {
        self.text(part).is_empty() || self.matchers[part as usize].is_match(text)
    }

    /// Tells whether all parts but the function match a site in the kernel.
    pub(super) fn names(&self, site: &Site) -> bool {
        // `io::start` has the provider where the module belongs.
        let mut modules = KERNEL_MODULES.split(' ').chain([&*site.provider]);
        let is_in_kernel = self.matches(Part::Module, "")
            || modules.any(|module| module == self.text(Part::Module));
        is_in_kernel
            && self.matches(Part::Provider, &site.provider)
            && self.matches(Part::Name, &site.name)
    }
}
