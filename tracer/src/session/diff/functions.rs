//! Finding each function of one input in the other, although edits move its line.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::function::Function;

/// Functions that may be each other, on each side in the order of their lines.
type Sides<'a> = [Vec<&'a Function>; 2];

#[derive(Default)]
pub struct Pairing {
    /// For the earlier input's functions, those of the later that they are beyond doubt.
    partners: HashMap<Function, Function>,
    /// For each side, the names of its functions' rows.
    labels: [HashMap<Function, String>; 2],
}

impl Pairing {
    /// Pairs by file and name, by qualified name where both sides have those, and then by order.
    pub fn new(before: Vec<Function>, after: Vec<Function>) -> Self {
        let sides = [before, after].map(BTreeSet::from_iter);
        let all = sides.each_ref().map(|side| side.iter().collect());
        let mut pairing = Self::default();
        for namesakes in split(all, |function| (&function.file, &function.name)).into_values() {
            let is_qualified =
                namesakes.iter().flatten().all(|function| function.qualname.is_some());
            let by_name =
                split(
                    namesakes,
                    |function| {
                        if is_qualified { function.full_name() } else { &*function.name }
                    },
                );
            let is_ambiguous = by_name.len() > 1;
            by_name.into_values().for_each(|sides| pairing.pair(sides, is_ambiguous));
        }
        pairing
    }

    /// With as many on each side they pair up in order. Otherwise only their lines tell.
    fn pair(&mut self, [before, after]: Sides<'_>, needs_qualname: bool) {
        let needs_line = before.len().max(after.len()) > 1;
        let label = |function: &Function| {
            let name = if needs_qualname { function.full_name() } else { &function.name };
            let line = if needs_line { format!(":{}", function.line) } else { String::new() };
            format!("{name} ({}{line})", function.file)
        };
        for (index, &function) in before.iter().enumerate() {
            let place = match before.len() == after.len() {
                true => Some(index),
                false => after.binary_search_by_key(&function.line, |other| other.line).ok(),
            };
            let partner = place.map_or(function, |place| after[place]);
            self.labels[0].insert(function.clone(), label(partner));
            // Lambdas share their qualified names, and a profile need not have sampled all of them.
            let has_own_name = !function.name.starts_with('<') || &*function.name == "<module>";
            if !needs_line && has_own_name && function.qualname.is_some() {
                self.partners.insert(function.clone(), partner.clone());
            }
        }
        self.labels[1]
            .extend(after.into_iter().map(|function| (function.clone(), label(function))));
    }

    /// Returns the later input's function that is certainly the same as this earlier one. That
    /// takes a qualified name: in another tool's profile, a frame's line may be any line of its
    /// function.
    pub fn partner(&self, before: &Function) -> Option<&Function> {
        self.partners.get(before)
    }

    /// Returns the name of the row for a function of the earlier input.
    pub fn label_before(&self, function: &Function) -> String {
        self.labels[0][function].clone()
    }

    /// Returns the name of the row for a function of the later input.
    pub fn label_after(&self, function: &Function) -> String {
        self.labels[1][function].clone()
    }
}

fn split<'a, K: Ord>(sides: Sides<'a>, key: impl Fn(&'a Function) -> K) -> BTreeMap<K, Sides<'a>> {
    let mut parts = BTreeMap::<K, Sides>::new();
    for (side, functions) in sides.into_iter().enumerate() {
        for function in functions {
            parts.entry(key(function)).or_default()[side].push(function);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each function is its class, if that is known, and its line.
    fn labels(sides: [&[(Option<&str>, u32)]; 2]) -> [Vec<String>; 2] {
        let function = |&(class, line): &(Option<&str>, u32)| Function {
            file: "a.py".into(),
            name: "run".into(),
            line,
            qualname: class.map(|class| format!("{class}.run").into()),
        };
        let [before, after] = sides.map(|side| side.iter().map(function).collect::<Vec<_>>());
        let pairing = Pairing::new(before.clone(), after.clone());
        [
            before.iter().map(|function| pairing.label_before(function)).collect(),
            after.iter().map(|function| pairing.label_after(function)).collect(),
        ]
    }

    #[test]
    fn a_function_that_is_alone_keeps_its_plain_name_wherever_it_moves() {
        assert_eq!(labels([&[(Some("A"), 1)], &[(Some("A"), 9)]]), [["run (a.py)"]; 2]);
        assert_eq!(labels([&[(None, 1)], &[(Some("A"), 9)]]), [["run (a.py)"]; 2]);
    }

    #[test]
    fn methods_that_change_places_are_matched_by_their_classes() {
        let [before, after] =
            labels([&[(Some("A"), 1), (Some("B"), 5)], &[(Some("B"), 1), (Some("A"), 5)]]);
        assert_eq!(before, ["A.run (a.py)", "B.run (a.py)"]);
        assert_eq!(after, ["B.run (a.py)", "A.run (a.py)"]);
    }

    #[test]
    fn without_classes_they_are_matched_by_order_or_else_by_line() {
        let moved = labels([&[(None, 1), (None, 5)], &[(Some("A"), 5), (Some("B"), 9)]]);
        assert_eq!(moved, [["run (a.py:5)", "run (a.py:9)"]; 2]);
        let [before, after] = labels([&[(None, 1), (None, 5)], &[(None, 5)]]);
        assert_eq!(before, ["run (a.py:1)", "run (a.py:5)"]);
        assert_eq!(after, ["run (a.py:5)"]);
    }
}
