//! The groups that a machine has without any configuration: systemd's services, and containers.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::model::glob::Glob;
use crate::model::name::printable;
use crate::model::plan::Selection;

const ID_DIGITS: usize = 64;
const SHORT_ID_DIGITS: usize = 12;
/// The kubelet links `POD_NAMESPACE_CONTAINER-ID.log` here, just after it starts a container.
const KUBELET_LOGS: &str = "/var/log/containers";
const LINK_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the selections of containers and of services. Containers come first, so the services in
/// one and the service around it do not count it.
pub fn selections() -> [Selection; 2] {
    let id = "[0-9a-f]".repeat(ID_DIGITS);
    let containers = [format!("**/{{,*[-:]}}{id}{{,.scope}}"), "**/lxc.payload.*".into()];
    [&containers[..], &["**/*.service".into()]].map(|patterns| Selection {
        cgroups: patterns
            .iter()
            .filter_map(|pattern| Glob::of_cgroups_like(pattern).ok())
            .collect(),
        ..Selection::default()
    })
}

/// Gives groups their names, from those of their cgroups' folders.
pub struct Names {
    kubelet_logs: PathBuf,
    known: HashMap<String, Known>,
    /// By container id; read at most once in a round.
    links: Option<Option<HashMap<String, String>>>,
}

struct Known {
    name: Option<String>,
    first_seen: Instant,
    last_seen: Instant,
}

impl Default for Names {
    fn default() -> Self {
        Self { kubelet_logs: KUBELET_LOGS.into(), known: HashMap::new(), links: None }
    }
}

impl Names {
    /// Forgets the folders that have not been asked for since the last round.
    pub fn begin_round(&mut self, last_round: Instant) {
        self.known.retain(|_, known| known.last_seen >= last_round);
        self.links = None;
    }

    /// Returns the group name for a cgroup's folder. If `can_wait`, this is `None` while the
    /// kubelet may still come to name the container.
    pub fn of(&mut self, folder: &str, now: Instant, can_wait: bool) -> Option<String> {
        let new = || Known { name: None, first_seen: now, last_seen: now };
        let known = self.known.entry(folder.into()).or_insert_with(new);
        known.last_seen = now;
        if known.name.is_none() {
            let Some(id) = container_id(folder) else {
                // The monitor of a container has its id too.
                let name = if folder.contains("-conmon-") { "conmon" } else { folder };
                return Some(
                    known.name.insert(name.trim_start_matches("lxc.payload.").into()).clone(),
                );
            };
            if !can_wait {
                self.links = None;
            }
            let links = self.links.get_or_insert_with(|| read_links(&self.kubelet_logs));
            let may_come = links.is_some() && now - known.first_seen < LINK_TIMEOUT;
            let linked = links.as_ref().and_then(|links| links.get(id)).cloned();
            let short = || id[..SHORT_ID_DIGITS].to_owned();
            known.name = linked.or_else(|| (!may_come).then(short));
            return known.name.clone().or_else(|| (!can_wait).then(short));
        }
        known.name.clone()
    }

    /// Returns the known cgroup folders whose group has this name.
    pub fn folders_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.known.iter().filter(move |(_, known)| known.name.as_deref() == Some(name));
        named.map(|(folder, _)| folder.as_str())
    }
}

/// Returns the unit, the namespace, the pod and the container in a group's name, of which some are
/// empty.
pub fn parts_of(name: &str) -> [&str; 4] {
    match name.split('/').collect::<Vec<_>>()[..] {
        [namespace, pod, container] => ["", namespace, pod, container],
        _ if name.ends_with(".service") => [name, "", "", ""],
        _ => ["", "", "", name],
    }
}

fn container_id(folder: &str) -> Option<&str> {
    let id = folder.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    let is_id = id.len() == ID_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    (is_id && !folder.contains("-conmon-")).then_some(id)
}

/// `None` on a machine without a kubelet.
fn read_links(folder: &std::path::Path) -> Option<HashMap<String, String>> {
    let parse = |link: &str| {
        let (names, id) = link.strip_suffix(".log")?.rsplit_once('-')?;
        let [pod, namespace, container] = names.split('_').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((id.into(), format!("{namespace}/{pod}/{container}")))
    };
    let links = folder.read_dir().ok()?.flatten();
    Some(links.filter_map(|link| parse(&printable(link.file_name().as_encoded_bytes()))).collect())
}

#[test]
fn a_container_waits_for_its_name_but_not_for_good() {
    let logs = tempfile::tempdir().unwrap();
    let mut names = Names { kubelet_logs: logs.path().into(), ..Names::default() };
    let [web, pause] = ["ab", "cd"].map(|digits| digits.repeat(32));
    let start = Instant::now();
    let folder = format!("cri-containerd-{web}.scope");
    assert_eq!([names.of(&folder, start, true), names.of(&pause, start, true)], [None, None]);

    assert_eq!(names.of(&folder, start, false).unwrap(), "abababababab");

    std::fs::write(logs.path().join(format!("web-0_shop_nginx-{web}.log")), "").unwrap();
    names.begin_round(start);
    let later = start + LINK_TIMEOUT;
    assert_eq!(names.of(&folder, later, true).unwrap(), "shop/web-0/nginx");
    assert_eq!(names.of(&pause, later, true).unwrap(), "cdcdcdcdcdcd");
    assert_eq!(names.of(&format!("crio-conmon-{web}.scope"), later, true).unwrap(), "conmon");
    assert_eq!(names.folders_of("shop/web-0/nginx").collect::<Vec<_>>(), [folder]);
}
