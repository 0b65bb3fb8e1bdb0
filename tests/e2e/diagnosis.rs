//! The first answer of a session without `-c`. `cargo xtask scorecard` has many more programs.

use crate::harness::*;

#[test]
fn the_first_answer_names_the_lock_and_the_code_that_waits() {
    needs_root!(alone);
    let (report, _) = trace("", "contend");
    let (cause, answer) = report.answer();
    assert!(
        cause == "lock" && answer.contains("The wait is in") && answer.contains("causes"),
        "{answer}"
    );
    assert!(!report.notes().contains("skipped"), "{}", report.notes());
}

#[test]
fn host_only_a_step_of_a_script_is_named_by_its_files_and_bounds_the_gain() {
    needs_root!(alone);
    let folder = Folder::new();
    let step = folder.script("step.sh", "exec sleep 0.6");
    let script = format!("sleep 0.2; flock {step} sh {step} --token=hunter2; :");
    let (report, _) = run("", "sh", &["-c", &script]);
    let (cause, answer) = report.answer();
    assert!(cause == "sleep" && answer.contains("step.sh"), "{answer}");
    assert!(!report.0.to_string().contains("hunter2"), "{answer}");
    let is_sleep = |wait: &&serde_json::Value| wait["what"].as_str().unwrap().contains("nanosleep");
    assert_eq!(report.list("summary", "waits").iter().find(is_sleep).unwrap()["idle"], false);

    let diagnosis = &report.0["reports"]["summary"]["diagnosis"];
    let [now, best] = ["now_ns", "best_ns"].map(|key| diagnosis[key].as_u64().unwrap());
    assert!(best >= 200_000_000 && now - best >= 600_000_000, "{diagnosis}");
    let chain = diagnosis["chain"].as_array().unwrap();
    assert_eq!(Vec::from_iter(chain.iter().map(|step| &step["comm"])), ["sh", "flock", "sleep"]);
}

#[test]
fn host_only_thousands_of_brief_children_are_one_cause_and_each_has_its_row() {
    needs_root!(alone);
    let folder = Folder::new();
    let list = folder.script("list", &"x\n".repeat(3000));
    let (report, _) = run("", "xargs", &["-n", "1", "-a", &list, "/bin/true"]);
    let (_, answer) = report.answer();
    assert!(answer.contains("many brief children named true"), "{answer}");
    let processes = report.list("summary", "processes");
    assert_eq!(processes.iter().filter(|process| process["comm"] == "true").count(), 3000);
    assert_eq!(report.lost("path_table_full"), 0);
}
