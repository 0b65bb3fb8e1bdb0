//! Probes in the code of processes, as compilers and linkers lay it out.

use super::*;

const BUILDS: [&str; 4] = ["O0", "O2", "fixed", "static"];

#[test]
fn every_form_of_static_argument_has_the_value_that_the_program_prints() {
    needs_root!();
    let folder = Folder::new();
    for build in BUILDS {
        let out = folder.join(build);
        let script = r#"forms$target:::integer { printf("%d\n", arg0); }
            forms$target:::float { printf("%.2f %.2f %x", args[0], args[1], arg0); }"#;
        let program = native(&format!("operands-{build}"));
        let ended = finish(dtrace("-q -o").args([&out, "-n", script, "-c", &program])).success();
        let forms = if cfg!(target_arch = "x86_64") { 38 } else { 22 };
        assert_eq!((ended.stdout.lines().count(), &*ended.stderr), (forms, ""));
        let expected = ended.stdout + "2.50 -1.50 4004000000000000\n";
        assert_eq!(std::fs::read_to_string(out).unwrap(), expected, "{build}");
    }
}

#[test]
fn a_static_argument_that_cannot_be_read_is_refused_by_name() {
    needs_root!();
    let program = native("operands-O2");
    let script = |number: u32| format!("forms$target:::unreadable {{ trace(arg{number}); }}");
    let [in_vector, unnamed] = match cfg!(target_arch = "x86_64") {
        true => ["8f@%xmm0", "8@.LC0(%rip)"],
        false => ["8f@d0", "8@[x0, #:lo12:.LC0]"],
    };
    for (number, words) in [(0, [in_vector, "register"]), (1, [unnamed, "symbol"])] {
        finish(dtrace("-qn").args([&script(number), "-c", &program])).exits(1, &words);
    }
    assert!(printed_of(&program, &script(2)).ends_with(" 7"));
}

#[test]
fn a_function_that_is_chosen_at_load_time_fires_with_its_values() {
    needs_root!();
    // The C library calls some of these itself, but not with these arguments.
    let script = r#"pid$target::by_branch:entry { @[probefunc] = sum(arg0); }
        pid$target::by_branch:return { @["returned"] = sum(arg1); }
        pid$target::strlen:entry /copyinstr(arg0) == "seven b"/ { @[probefunc] = sum(1); self->is_ours = 1; }
        pid$target::strlen:return /self->is_ours/ { @["length"] = sum(arg1); self->is_ours = 0; }
        pid$target::memcpy:entry /arg2 == 43/ { @[probefunc] = sum(1); }
        pid$target::memset:entry /arg1 == 'x' && arg2 == 37/ { @[probefunc] = sum(1); }
        pid$target::strchr:entry /arg1 == 'b'/ { @[probefunc] = sum(1); }
        END { printa("%s=%@d ", @); }"#;
    let expected = "memcpy=1000 memset=1000 strchr=1000 strlen=1000 length=7000 by_branch=499500 returned=501500";
    for build in BUILDS {
        let program = native(&format!("chosen-{build}"));
        let ended = finish(dtrace("-qn").args([script, "-c", &program]));
        let shares_code = ["memcpy is chosen at load time, and calls of memmove fire"];
        let ended = ended.exits(0, if cfg!(target_arch = "x86_64") { &shares_code } else { &[] });
        assert_eq!(ended.stdout.trim(), expected, "{build}: {}", ended.stderr);
    }
}

#[test]
fn a_choice_that_cannot_be_foreseen_is_read_from_the_process_or_refused() {
    needs_root!();
    let program = native("chosen-O2");
    let script = "pid$target::from_table:return, pid$target::memset:entry, pid$target::all_ones:entry { @[probefunc] = count(); }";
    finish(dtrace("-qn").args([script, "-c", &program]))
        .exits(1, &["from_table is chosen at load time"]);
    // The C library finds this one in the vDSO.
    finish(dtrace("-qn pid$target::gettimeofday:entry -c").arg(&program))
        .exits(1, &["gettimeofday is chosen at load time"]);

    let target = Process::at_gate(&mut command(program, ""));
    let tracing = following(dtrace(&format!("-q -p {} -n", target.pid())).arg(script));
    // Its status tells that the probes have changed none of its results.
    target.finish().success();
    let printed = tracing.finish().success().stdout;
    let words: Vec<_> = printed.split_whitespace().collect();
    let calls_it = std::cfg_select! {
        target_arch = "x86_64" => is_x86_feature_detected!("avx"),
        _ => true,
    };
    let all_ones = if calls_it { "all_ones 1000 " } else { "" };
    assert_eq!(words.join(" "), format!("{all_ones}from_table 1000 memset 1000"));
}
