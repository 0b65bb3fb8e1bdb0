//! The `rawtp` provider: Linux's own tracepoints, with their arguments untranslated.

use super::{Description, Hook, Part, Provider, Site};
use crate::backend::ebpf::btf::{self, Kind, Shape};

pub struct RawTracepoints;

impl Provider for RawTracepoints {
    fn sites_for(&self, description: &Description) -> Option<Vec<Site>> {
        let btf = (description.text(Part::Provider) == "rawtp").then(btf::kernel)??;
        let site = |(name, of)| {
            let Shape::Pointer(function) = btf.shape(of)? else { return None };
            let Shape::Function(parameters) = btf.shape(function?)? else { return None };
            // The first is the hook's own.
            let argument = |index| format!("(uint64_t)__context({})", index - 1);
            let arguments = (1..parameters.len()).map(argument).collect();
            Some(Site { arguments, ..Site::new("rawtp", name, Hook::Tracepoint(name), &[]) })
        };
        let all = btf.with_prefix(Kind::Typedef, "btf_trace_").into_iter();
        let named = all.filter(|(name, _)| description.matches(Part::Name, name));
        Some(named.filter_map(site).collect())
    }
}
