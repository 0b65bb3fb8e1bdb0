//! The `fbt` provider: the entries and the returns of Linux's own functions.

mod wide;

use super::{Catalog, Hook, Part, Probe, Provider, Search, Site};
use crate::backend::ebpf::btf::{self, Btf, Shape, Type};

/// Up to so many functions, each probe is a program of its own. That has typed arguments, and takes
/// some milliseconds to attach.
const MAX_FUNCTIONS: usize = 500;
/// Clauses call these with a lock held, which a probe on one of them could then wait for for ever.
const USED_BY_PROBES: &str = "spin_ bpf_ htab_ pcpu_freelist rcu_read_ preempt_count_ irq_work kvm_wait kvm_kick_cpu pv_ qlock contention_";
const RETURN_OFFSET: &str = r#"__unsupported("the offset of a return")"#;

fn is_used_by_probes(function: &str) -> bool {
    USED_BY_PROBES.split(' ').any(|part| function.contains(part))
}

/// Returns how D spells a type, or `None` if it is not passed as one word.
fn spelling(btf: &Btf<'_>, of: Option<Type<'_>>) -> Option<String> {
    let integer =
        |bytes, is_signed| format!("{}int{}_t", if is_signed { "" } else { "u" }, 8 * bytes);
    Some(match btf.shape(of?)? {
        Shape::Integer { bytes: bytes @ ..=8, is_signed } => integer(bytes, is_signed),
        Shape::Pointer(to) => match to.and_then(|to| btf.shape(to)) {
            Some(Shape::Integer { bytes: 1, .. }) => "char *".into(),
            Some(Shape::Integer { bytes: bytes @ ..=8, is_signed }) => {
                integer(bytes, is_signed) + " *"
            }
            Some(Shape::Record { is_union, tag, .. }) if !tag.is_empty() => {
                format!("{} {tag} *", if is_union { "union" } else { "struct" })
            }
            _ => "void *".into(),
        },
        _ => return None,
    })
}

/// Returns the arguments, in D, of a function's entry and those of its return. `None` if one of its own is
/// not passed as one word.
fn arguments(btf: &Btf<'_>, function: &btf::Function<'_>) -> Option<[Vec<String>; 2]> {
    let word = |index, of| Some(format!("({})__context({index})", spelling(btf, of)?));
    let parameters = function.parameters.iter().enumerate();
    let at_entry: Vec<_> = parameters.map(|(index, of)| word(index, *of)).collect::<Option<_>>()?;
    let result = word(at_entry.len(), function.result);
    let result =
        result.unwrap_or(r#"__unsupported("the value of a function that has none")"#.into());
    Some([at_entry, vec![RETURN_OFFSET.into(), result]])
}

pub struct Fbt;

impl Provider for Fbt {
    fn find(&mut self, catalog: &mut Catalog, search: &mut Search<'_>) -> Result<(), String> {
        let description = search.description;
        let Some(btf) = btf::kernel().filter(|_| description.text(Part::Provider) == "fbt") else {
            return Ok(());
        };
        let named = btf.functions(|name| description.matches(Part::Function, name));
        let pattern = description.text(Part::Function);
        if named.is_empty() {
            return Err(format!(
                "Linux has no function {pattern}; a name finds only the functions that are built into the kernel, so for a module's \
                 write fbt:MODULE::entry and test probefunc"
            ));
        }
        if named.len() > MAX_FUNCTIONS {
            return wide::find(catalog, search).map_err(|cause| {
                let count = named.len();
                format!("this matches {count} of the kernel's functions, and {cause}; or name at most {MAX_FUNCTIONS}")
            });
        }
        for function in &named {
            let is_safe = !is_used_by_probes(function.name);
            let Some(arguments) = arguments(btf, function).filter(|_| is_safe) else {
                let why = if is_safe {
                    "it takes a structure by value, or a variable number of arguments"
                } else {
                    "probes use it themselves"
                };
                let refusal = format!("{} cannot be probed, as {why}", function.name);
                if function.name == pattern {
                    return Err(refusal);
                }
                catalog.warnings.insert(refusal);
                continue;
            };
            for (name, arguments) in ["entry", "return"].into_iter().zip(arguments) {
                let hook = Hook::KernelFunction { id: function.id, is_return: name == "return" };
                let probe = Probe {
                    module: "vmlinux".into(),
                    function: function.name.into(),
                    ..Probe::default()
                };
                let site = Site {
                    probes: vec![probe],
                    may_be_refused: function.name != pattern,
                    arguments,
                    ..Site::new("fbt", name, hook, &[])
                };
                if description.names(&site) {
                    search.add(catalog.add(site), [0].into());
                }
            }
        }
        Ok(())
    }
}
