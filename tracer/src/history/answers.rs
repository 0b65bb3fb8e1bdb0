//! The diagnosis of several groups. Each has one of its own, as each is another's neighbour.

use std::cmp::Reverse;

use crate::collectors::summary::report::Diagnosis;
use crate::diagnosis;
use crate::model::options::Options;
use crate::model::period::Period;
use crate::model::slice::Sum;

const MAX_OTHERS: usize = 5;

/// Returns the diagnosis of the group that is worst off, with a sentence for each of the next. It is
/// `None` for a single group, and where there is too little to tell from.
pub fn of_each_group(
    period: &mut Period,
    options: &Options,
    duration_ns: u64,
) -> Option<Diagnosis> {
    if period.groups.len() < 2 {
        return None;
    }
    let quality = period.quality.clone();
    let mut all = Vec::new();
    period.for_each_group(|name, sum: &Sum| {
        all.extend(
            diagnosis::of(sum, options, &quality, duration_ns)
                .map(|answer| (name.to_owned(), answer)),
        );
    });
    // The longest chain is that of the service in front, which has the others' in it.
    all.sort_by_key(|(_, one)| {
        Reverse((one.urgency, one.chain.len(), one.chain.first().map(|step| step.ns)))
    });
    let count = all.len();
    let mut troubled = all.into_iter().filter(|(_, one)| one.urgency > 0);
    let Some((group, mut first)) = troubled.next() else {
        let sentence = format!(
            "Nothing stands out in any of {count} groups; --group gives the figures of one."
        );
        return (count > 0).then(|| Diagnosis {
            cause: "none",
            sentences: vec![sentence],
            ..Diagnosis::default()
        });
    };
    first.sentences[0].insert_str(0, &format!("In {group}: "));
    first.next = None;
    let mut others = Vec::from_iter(troubled);
    for (group, other) in others.iter_mut().take(MAX_OTHERS) {
        first.sentences.push(format!("Also, in {group}: {}", other.in_one_sentence()));
        first.mentions.append(&mut other.mentions);
    }
    if let Some(more @ 1..) = others.len().checked_sub(MAX_OTHERS) {
        first.sentences.push(format!("{more} more of the groups are busy or held up."));
    }
    Some(first)
}
