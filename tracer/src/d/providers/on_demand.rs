//! Providers that are a list of sites on tracepoints, of which a kernel may have only some.

use std::collections::BTreeSet;

use super::{Catalog, Description, Hook, Part, Provider, Search, Site};
use crate::backend::ebpf::btf::{self, Kind};

/// Its sites exist once a description has matched its name.
pub struct OnDemand {
    pub name: &'static str,
    pub prelude: &'static str,
    pub sites: fn() -> Vec<Site>,
    /// On other systems it has more probes.
    pub is_partial: bool,
    /// A pid after its name confines it to that process.
    pub takes_pid: bool,
}

fn is_on_this_kernel(site: &Site) -> bool {
    let Hook::Tracepoint(name) = site.hook else { return true };
    btf::kernel().is_some_and(|btf| btf.find(Kind::Typedef, &format!("btf_trace_{name}")).is_some())
}

impl OnDemand {
    fn pid_in(&self, description: &Description) -> Option<u32> {
        let rest = description.text(Part::Provider).strip_prefix(self.name)?;
        rest.parse().ok().filter(|_| self.takes_pid)
    }
}

impl Provider for OnDemand {
    fn prelude(&self) -> &'static str {
        self.prelude
    }

    fn sites_for(&self, description: &Description) -> Option<Vec<Site>> {
        let pid = self.pid_in(description);
        if pid.is_none() && !description.matches(Part::Provider, self.name) {
            return None;
        }
        let confined = |site: Site| match pid {
            Some(pid) => Site {
                provider: description.text(Part::Provider).into(),
                condition: format!("pid == {pid} && ({})", site.condition),
                ..site
            },
            None => site,
        };
        let is_named = |site: &Site| description.matches(Part::Name, &site.name);
        let sites = (self.sites)().into_iter().filter(is_named).filter(is_on_this_kernel);
        Some(sites.map(confined).collect())
    }

    /// Refuses a probe that Linux lacks, which would otherwise look like one that never fires.
    fn find(&mut self, catalog: &mut Catalog, search: &mut Search<'_>) -> Result<(), String> {
        let description = search.description;
        if description.text(Part::Provider) != self.name && self.pid_in(description).is_none() {
            return Ok(());
        }
        let sites = (self.sites)().into_iter().filter(is_on_this_kernel);
        let names = Vec::from_iter(BTreeSet::from_iter(sites.map(|site| site.name)));
        let all =
            format!("on this kernel {} has only these probes: {}", self.name, names.join(", "));
        let wanted = description.text(Part::Name);
        if !names.iter().any(|name| description.matches(Part::Name, name)) {
            return Err(format!("{}:::{wanted} is not supported; {all}", self.name));
        }
        if self.is_partial && matches!(wanted, "" | "*") {
            catalog.warnings.insert(all);
        }
        Ok(())
    }
}
