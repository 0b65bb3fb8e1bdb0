//! Putting a thread's interpreted frames where they belong among its native frames.

/// What a native frame is to the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A call of the evaluator, which stands for one or more interpreted frames.
    Evaluator,
    /// The interpreter passing a call on.
    Plumbing,
    /// Interpreter code without a name: plumbing if the language is called from it, and else real
    /// work.
    Nameless,
    Other,
}

/// Merges interpreted frames into a native stack, in place of the evaluator's frames. Both lists
/// and the result have the leaf first. An interpreted frame comes with whether the evaluator was
/// called for it. `reaches_root` says that neither list was cut short.
pub fn interleave<T: Copy>(
    native: &[(T, Role)],
    interpreted: &[(T, bool)],
    reaches_root: bool,
) -> Vec<T> {
    let mut groups = interpreted.split_inclusive(|(_, is_entry)| *is_entry);
    let evaluators = native.iter().filter(|(_, role)| *role == Role::Evaluator).count();
    // The innermost evaluator may be about to link its frame in, or may just have unlinked it.
    let mut idle = if reaches_root { evaluators.saturating_sub(groups.clone().count()) } else { 0 };

    let mut frames = Vec::new();
    let mut calls_language = false;
    for &(frame, role) in native {
        match role {
            Role::Evaluator if idle > 0 => idle -= 1,
            Role::Evaluator => {
                frames.extend(groups.next().into_iter().flatten().map(|(frame, _)| *frame));
                calls_language = true;
            }
            Role::Plumbing => {}
            Role::Nameless if calls_language => {}
            Role::Nameless | Role::Other => frames.push(frame),
        }
    }
    frames.extend(groups.flatten().map(|(frame, _)| *frame));
    frames
}

#[test]
fn each_evaluator_gets_the_frames_that_it_runs() {
    use Role::*;
    let native = [
        ("work", Nameless),
        ("", Evaluator),
        ("?", Nameless),
        ("qsort", Other),
        ("", Plumbing),
        ("", Evaluator),
        ("main", Other),
    ];
    let interpreted = [("key", true), ("inner", false), ("<module>", true)];
    assert_eq!(
        interleave(&native, &interpreted, true),
        ["work", "key", "qsort", "inner", "<module>", "main"]
    );
    assert_eq!(
        interleave(&native[1..], &interpreted[1..], true),
        ["?", "qsort", "inner", "<module>", "main"]
    );
    assert_eq!(interleave(&native[..2], &interpreted, false), ["work", "key", "inner", "<module>"]);
}
