//! Finds the circles in the graph of a crate's files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use super::modules::{Crate, Reference};

/// For each file, the files that it depends on, each with one of the paths that cause this.
type Graph<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, &'a [String]>>;

/// Describes the circles, the shortest first. One wrong import can close hundreds, so a circle is
/// left out if it shares a file with one that is shown.
pub fn find(modules: &Crate) -> Vec<String> {
    let graph = graph_of(modules);
    let mut circles: Vec<_> =
        graph.keys().filter_map(|file| shortest_circle(&graph, file)).collect();
    circles.sort_by_key(Vec::len);
    let mut shown = BTreeSet::new();
    let mut descriptions = Vec::new();
    for circle in circles {
        if !circle.iter().any(|file| shown.contains(file)) {
            descriptions.push(describe(&graph, &circle));
            shown.extend(circle);
        }
    }
    descriptions
}

fn graph_of(modules: &Crate) -> Graph<'_> {
    let mut graph = Graph::new();
    for Reference { user, path, definer, .. } in modules.references() {
        let from = modules.file(user);
        let to = modules.file(definer);
        let is_own_or_ancestor = (0..=user.len()).any(|depth| modules.file(&user[..depth]) == to);
        if !is_own_or_ancestor {
            let example = graph.entry(from).or_default().entry(to).or_insert(path);
            // The longest path is the likeliest to be that of the `use`.
            if path.len() > example.len() {
                *example = path;
            }
        }
    }
    graph
}

/// Searches breadth first for a way from `start` back to it. The result has it at both ends.
fn shortest_circle<'a>(graph: &Graph<'a>, start: &'a Path) -> Option<Vec<&'a Path>> {
    let mut visited = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start]]);
    while let Some(route) = routes.pop_front() {
        for &next in graph.get(route.last()?).into_iter().flat_map(BTreeMap::keys) {
            if visited.insert(next) {
                let longer = [route.as_slice(), &[next]].concat();
                if next == start {
                    return Some(longer);
                }
                routes.push_back(longer);
            }
        }
    }
    None
}

fn describe(graph: &Graph<'_>, circle: &[&Path]) -> String {
    let mut description = format!("circle: {}", circle[0].display());
    for [from, to] in circle.array_windows() {
        description += &format!("\n  -> {} ({})", to.display(), graph[from][to].join("::"));
    }
    description
}
