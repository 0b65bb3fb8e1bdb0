//! The checker alone. Nothing is loaded, and the scripts use only probes that every machine has.

use super::*;
use crate::d::ir::{Datum, DisplayKind, Function, Scalar, Scale, Statement};

const UNSIGNED: Scalar = Scalar { bytes: 4, is_signed: false };

fn checked(script: &str) -> std::result::Result<Program, String> {
    let sources = [Source { name: "script".into(), text: script.into(), last_part: Part::Name }];
    let work =
        || compile(&sources, Options::default(), vec!["script".into()], &Subjects::default());
    crate::d::with_large_stack(work).unwrap()
}

fn accepted(script: &str) -> Program {
    checked(script).unwrap_or_else(|message| panic!("{message}"))
}

fn refusal(script: &str) -> String {
    checked(script).err().unwrap_or_else(|| panic!("this was accepted: {script}"))
}

/// Gives how `trace` shows an expression, and its value if the checker has worked that out.
fn traced(expression: &str) -> (DisplayKind, Option<i64>) {
    let program = accepted(&format!(
        "struct padded {{ char a; long b; short c; }}; union either {{ char a[3]; short b; }};
         enum color {{ RED, GREEN = 5, BLUE }}; inline int SIX = 2 * 3;
         BEGIN {{ trace({expression}); }}"
    ));
    let clause = program.enablings.iter().find(|clause| clause.source.is_some()).unwrap();
    let value = clause.statements.iter().find_map(|statement| match statement {
        Statement::Record(_, data) if let [Datum::Int(value)] = &data[..] => value.constant(),
        _ => None,
    });
    (clause.actions[0].1[0].look, value)
}

#[test]
fn valid_scripts_enable_their_probes() {
    for (script, probes) in [
        ("BEGIN {}", 1),
        ("BEGIN, END { x = 1; }", 2),
        ("BEGIN, dtrace:::BEGIN {}", 1),
        ("BEGIN { x = 1; self->x = \"a\"; this->x = (char *)0; }", 1),
        ("BEGIN { seen[\"a\", 1] = 2; } END /seen[\"b\", 2]/ {}", 2),
        ("BEGIN /self->later/ { self->later = 0; }", 1),
        ("typedef struct { int a[2]; } pair_t; pair_t p; BEGIN { p.a[1] = 3; }", 1),
        ("BEGIN { if (1) { printf(\"%s %*d\", \"a\", 3, 4); } else { exit(0); } }", 1),
        ("BEGIN { @a[1] = count(); @b[2] = sum(3); } END { printa(\"%d %@d %@d\", @a, @b); }", 2),
        ("#pragma D option zdefs\ndtrace:::nothing {}", 0),
    ] {
        assert_eq!(accepted(script).matched, [probes], "{script}");
    }
}

#[test]
fn invalid_statements_are_refused_with_their_reasons() {
    for (statements, reason) in [
        ("trace(missing)", "there is no variable missing"),
        ("x = 1; x = \"a\"", "a string cannot be converted to an integer"),
        ("trace(\"a\" * 2)", "does not take a string and an integer"),
        ("trace(1 ? \"a\" : 2)", "an integer cannot be converted to a string"),
        ("1 = 2", "this cannot be assigned"),
        ("x = 1; trace(&x)", "this has no address"),
        ("x = 1; trace(x.member)", "an integer has no members"),
        ("trace(args[0])", "this probe has no args[0]"),
        ("printf(\"%d\")", "the format's %d has no argument"),
        ("printf(\"%d\", 1, 2)", "the format has no conversion for this"),
        ("printf(\"%@d\", 1)", "%@ is only for printa"),
        ("count()", "an aggregating function goes after `@name =`"),
        ("printa(@a)", "there is no @a"),
        ("@a = 1", "expected an aggregating function"),
        ("@a = sum()", "there is no aggregating function sum with 0 argument(s)"),
        ("@a = sum(\"a\")", "a string cannot be aggregated"),
        ("@a = count(); x = @a", "an aggregation has no value here"),
        ("@a = count(); @a = sum(1)", "with another aggregating function"),
        ("@a = lquantize(1, 0, 10); @a = lquantize(1, 0, 20)", "or other buckets"),
        ("@a = lquantize(1, 10, 0)", "the bounds must be in order"),
        ("@a = lquantize(1, 0, 10, 0)", "the step and the number of buckets"),
        ("@a = lquantize(1, 0, timestamp)", "expected a constant integer"),
        ("@a = llquantize(1, 10, 0, 3, 7)", "the steps must be a multiple or a divisor"),
        ("@a[1] = count(); @a[\"a\"] = count()", "@a has other keys elsewhere"),
        ("@a[1] = count(); @a[1, 2] = count()", "@a has other keys elsewhere"),
        ("@a[stack()] = count(); @a[func(0)] = count()", "@a has other keys elsewhere"),
    ] {
        let message = refusal(&format!("BEGIN {{ {statements}; }}"));
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn invalid_declarations_are_refused_with_their_reasons() {
    for (script, reason) in [
        ("", "the script is empty"),
        ("dtrace:::nothing {}", "does not match any probes"),
        ("int timestamp;", "timestamp is declared already"),
        ("int arg3;", "arg3 is declared already"),
        ("typedef int number; typedef char number;", "the type number is declared already"),
        ("struct s { char a : 9; };", "a bit field is an integer, with from 1 to all of its bits"),
        ("enum e { HUGE = 1LL << 40 };", "HUGE does not fit in an int"),
        ("int a[2]; BEGIN { a[2] = 1; }", "the index must be from 0 to 1"),
        ("struct s { int a; } v; BEGIN { v.b = 1; }", "there is no member b"),
    ] {
        let message = refusal(script);
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_diagnostic_shows_the_line_the_column_and_a_hint() {
    let expected = [
        "failed to compile script: line 3: there is no variable missing",
        "   trace(missing);",
        "         ^ assign or declare it before this",
    ];
    assert_eq!(refusal("BEGIN\n{\n\ttrace(missing);\n}"), expected.join("\n"));
}

#[test]
fn constant_expressions_have_the_types_and_values_of_c() {
    for (expression, scalar, value) in [
        ("1 + 2 * 3", Scalar::INT, 7),
        ("-7 / 2", Scalar::INT, -3),
        ("-7 % 2", Scalar::INT, -1),
        ("-8 >> 1", Scalar::INT, -4),
        ("0x80000000", UNSIGNED, 1 << 31),
        ("0x100000000", Scalar::LONG, 1 << 32),
        ("1u + 1", UNSIGNED, 2),
        ("0u - 1", UNSIGNED, u32::MAX.into()),
        ("1u + 1L", Scalar::LONG, 2),
        ("1ul + 1", Scalar::WORD, 2),
        ("-1 < 1", Scalar::INT, 1),
        ("-1 < 1u", Scalar::INT, 0),
        ("(char)200", Scalar { bytes: 1, is_signed: true }, -56),
        ("(unsigned short)-1", Scalar { bytes: 2, is_signed: false }, 65_535),
        ("0 ? 1 : 2L", Scalar::LONG, 2),
        ("(long)((int *)16 + 2)", Scalar::LONG, 24),
        ("sizeof(struct padded)", Scalar::WORD, 24),
        ("offsetof(struct padded, c)", Scalar::WORD, 16),
        ("sizeof(union either)", Scalar::WORD, 4),
        ("BLUE + SIX", Scalar::INT, 12),
    ] {
        assert_eq!(traced(expression), (DisplayKind::Integer(scalar), Some(value)), "{expression}");
    }
}

#[test]
fn other_expressions_have_their_types() {
    for (expression, look) in [
        ("timestamp", DisplayKind::Integer(Scalar::WORD)),
        ("arg0", DisplayKind::Integer(Scalar::LONG)),
        ("timestamp > 1", DisplayKind::Integer(Scalar::INT)),
        ("probename", DisplayKind::Text),
        ("strjoin(probename, \"a\")", DisplayKind::Text),
        ("arg0 ? \"a\" : probename", DisplayKind::Text),
    ] {
        assert_eq!(traced(expression).0, look, "{expression}");
    }
}

#[test]
fn a_key_is_as_large_as_its_largest_use_and_is_shown_as_its_first() {
    let long = "a".repeat(40);
    let program =
        accepted(&format!("BEGIN {{ @a[1, \"a\"] = count(); @a[1ul, \"{long}\"] = count(); }}"));
    let [aggregation] = &program.aggregations[..] else { panic!("there must be one aggregation") };
    assert_eq!(aggregation.key_looks, [[DisplayKind::Integer(Scalar::INT), DisplayKind::Text]]);
    assert!(aggregation.keys[1].bytes as usize > long.len());
}

#[test]
fn kernel_and_user_stacks_share_a_key_but_are_shown_apart() {
    let program = accepted("BEGIN { @[stack(2)] = count(); @[ustack(3)] = count(); }");
    assert_eq!(
        program.aggregations[0].key_looks,
        [
            [DisplayKind::Stack { is_user: false, frames: 2 }],
            [DisplayKind::Stack { is_user: true, frames: 3 }]
        ]
    );
}

#[test]
fn only_keys_that_the_probe_decides_are_replaced_by_its_number() {
    let parts = |script| accepted(script).aggregations.remove(0).by_probe.map(|(_, parts)| parts);
    assert!(parts("BEGIN { @[probefunc, arg0] = count(); }").is_none());
    assert!(parts("syscall::read:entry { @[probefunc] = count(); }") == Some(vec![Part::Function]));
}

#[test]
fn histograms_have_their_buckets() {
    let function =
        |call| accepted(&format!("BEGIN {{ @ = {call}; }}")).aggregations.remove(0).function;
    assert_eq!(
        function("lquantize(1, -10, 20, 10)"),
        Function::Buckets(Scale::Linear, vec![i64::MIN, -10, 0, 10, 20])
    );
    assert_eq!(
        function("llquantize(1, 2, 1, 2, 4)"),
        Function::Buckets(Scale::Logarithmic, vec![-8, -6, -4, -3, -2, 0, 2, 3, 4, 6, 8])
    );
}
