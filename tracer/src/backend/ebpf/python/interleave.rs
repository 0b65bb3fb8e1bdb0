//! Putting a thread's Python frames where they belong among its native frames.

/// What a native frame is to the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A call of the evaluator, which stands for one or more Python frames.
    Evaluator,
    /// The interpreter passing a call on.
    Plumbing,
    /// Interpreter code without a name: plumbing if Python is called from it, and else real work.
    Nameless,
    Other,
}

const PLUMBING: &[&str] = &[
    "_PyEval_",
    "PyEval_Eval",
    "PyEval_Call",
    "_PyFunction_",
    "_Py_VectorCall",
    "_Py_Call",
    "_TAIL_CALL_",
    "call_function",
    "fast_function",
    "function_c",
    "do_call",
    "ext_do_call",
    "cfunction_",
    "instancemethod_call",
    "gen_send_ex",
    "run_eval_code_obj",
    "run_mod",
];

impl Role {
    /// Classifies, by its name, a function in the interpreter's file that is not the evaluator.
    pub fn of_function(name: Option<&str>) -> Self {
        let Some(name) = name else { return Self::Nameless };
        let passes_calls_on = PLUMBING.iter().any(|prefix| name.starts_with(prefix))
            || ["ectorcall", "Object_Call", "_FastCall", "MakeTpCall"]
                .iter()
                .any(|part| name.contains(part));
        if passes_calls_on { Self::Plumbing } else { Self::Other }
    }
}

/// Merges Python frames into a native stack, in place of the evaluator's frames. Both lists and the
/// result have the leaf first. A Python frame comes with whether the evaluator was called for it.
/// `reaches_root` says that neither list was cut short.
pub fn interleave<T: Copy>(
    native: &[(T, Role)],
    python: &[(T, bool)],
    reaches_root: bool,
) -> Vec<T> {
    let mut groups = python.split_inclusive(|(_, is_entry)| *is_entry);
    let evaluators = native.iter().filter(|(_, role)| *role == Role::Evaluator).count();
    // The innermost evaluator may be about to link its frame in, or may just have unlinked it.
    let mut idle = if reaches_root { evaluators.saturating_sub(groups.clone().count()) } else { 0 };

    let mut frames = Vec::new();
    let mut calls_python = false;
    for &(frame, role) in native {
        match role {
            Role::Evaluator if idle > 0 => idle -= 1,
            Role::Evaluator => {
                frames.extend(groups.next().into_iter().flatten().map(|(frame, _)| *frame));
                calls_python = true;
            }
            Role::Plumbing => {}
            Role::Nameless if calls_python => {}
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
    let python = [("key", true), ("inner", false), ("<module>", true)];
    assert_eq!(
        interleave(&native, &python, true),
        ["work", "key", "qsort", "inner", "<module>", "main"]
    );
    assert_eq!(
        interleave(&native[1..], &python[1..], true),
        ["?", "qsort", "inner", "<module>", "main"]
    );
    assert_eq!(interleave(&native[..2], &python, false), ["work", "key", "inner", "<module>"]);
}
