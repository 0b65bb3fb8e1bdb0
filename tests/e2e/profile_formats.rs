//! The formats of profiles, each opened by its own reader; and dated files.

use std::collections::BTreeMap;
use std::fs;

use inferno::collapse::{Collapse, dtrace};
use rustix::process::Signal;

use crate::harness::*;

/// The stacks of a program with a hostile name, in files with these extensions.
fn written(extensions: &[&str]) -> Folder {
    let folder = Folder::new();
    let program = folder.copy_program(native("plain"), "<b>a;b&\" 1");
    let outputs: String = extensions.iter().map(|it| format!("-o out.{it} ")).collect();
    let mut run = tracer(&format!("run -c syscall-stacks {outputs} --"));
    finish(run.arg(program).args(["calls", "100"]).current_dir(folder.path())).success();
    folder
}

fn parse_folded(text: &str, name: impl Fn(&str) -> Option<String>) -> BTreeMap<Vec<String>, u64> {
    let mut stacks = BTreeMap::new();
    for (frames, value) in text.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *stacks.entry(frames.split(';').filter_map(&name).collect()).or_default() +=
            value.parse::<u64>().unwrap();
    }
    stacks
}

#[test]
fn dtrace_stacks_fold_into_the_same_stacks() {
    needs_root!();
    let folder = written(&["user_stacks", "fold", "txt"]);
    let mut refolded = Vec::new();
    dtrace::Folder::default()
        .collapse_file(Some(folder.join("out.user_stacks")), &mut refolded)
        .unwrap();
    let without_module = |frame: &str| match frame.split_once('`').unwrap() {
        (module, offset) if offset.starts_with("0x") => Some(format!("{module}+{offset}")),
        (_, function) => Some(function.to_owned()),
    };
    let without_process = |frame: &str| (frame != "<b>a:b&\"_1").then(|| frame.to_owned());
    let folded =
        parse_folded(&fs::read_to_string(folder.join("out.fold")).unwrap(), without_process);
    assert!(folded.values().any(|value| *value == 100));
    assert_eq!(parse_folded(str::from_utf8(&refolded).unwrap(), without_module), folded);

    let text = fs::read_to_string(folder.join("out.txt")).unwrap();
    assert!(
        text.contains("%  getppid\n") && text.contains("100 calls  <b>a;b&\" 1\n        getppid\n"),
        "{text}"
    );
}

#[test]
fn host_only_pprof_opens_the_profile() {
    needs_root!();
    let folder = written(&["pb.gz"]);
    let traces =
        finish(command("go", "tool pprof -traces").arg(folder.join("out.pb.gz"))).success().stdout;
    let words = traces.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("100 getppid inlined caller main"), "{traces}");
}

#[test]
fn host_only_the_flame_graph_runs_no_name() {
    needs_root!();
    let folder = written(&["svg"]);
    let mut page = Page::open(&folder.join("out.svg"));
    page.fill("input", "<b>a");
    page.press(&["Enter"]);
    page.shows(".status", &["<b>a", "b&\""]);
    assert_eq!(page.count("b"), 0);
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn an_empty_profile_is_still_a_picture() {
    needs_root!();
    let target = gated("getppid 0");
    let svg =
        finish(&mut tracer(&format!("attach {} -f svg -d 100ms", target.pid()))).success().stdout;
    assert!(svg.contains("0 samples in") && svg.trim_end().ends_with("</svg>"), "{svg}");
}

fn file_names(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn repeated_sets_lose_nothing_between_them() {
    needs_root!();
    let (folder, script) = (
        Folder::new(),
        format!(
            "echo ready; read _; {}",
            loop_while_parent_lives(&(native("plain") + " calls 50"))
        ),
    );
    let (sets, mut target) =
        (folder.join("new/sets"), Process::at_gate(shell("", &script).env_remove("GATED")));
    let whole = attach(&format!("{} -c syscall", target.pid()));
    let mut repeating = Process::tracing(&mut tracer(&format!(
        "attach {} -c syscall-stacks --out-dir {sets} --repeat -d 1",
        target.pid()
    )));
    target.send(&"\n".repeat(60_000));
    repeating.says(".svg");
    repeating.says(".svg");
    target.signal(Signal::KILL);
    let calls = whole.report().0["reports"]["syscall"]["total"].as_u64().unwrap();
    let skipped = repeating.finish().success().skipped;

    let names = file_names(&sets);
    assert!(names.len() >= 9 && names.len().is_multiple_of(3), "{names:?}");
    let folded = names.iter().filter(|name| name.ends_with(".fold"));
    let folded: String =
        folded.map(|name| fs::read_to_string(format!("{sets}/{name}")).unwrap()).collect();
    let in_sets = parse_folded(&folded, |_| None)[&vec![]];
    assert!((in_sets..=in_sets + skipped).contains(&calls), "{in_sets} and {skipped} of {calls}");
}

#[test]
fn prompt_asks_and_an_interrupt_still_writes_the_dated_files() {
    needs_root!();
    let (folder, target) = (Folder::new(), gated("getppid 0"));
    let mut tracer = Process::start(&mut tracer(&format!(
        "attach --prompt -c cpu,offcpu --out-dir {}",
        folder.path()
    )));
    tracer.send(&format!("fast\r\n199\r\n\r\n{}\r\n\r\n", target.pid()));
    assert!(tracer.says("expected a rate").starts_with("Sampling rate in Hz [997]: "));
    assert!(
        tracer
            .says("Tracing...")
            .contains("Duration in seconds [60]: Pid: Trace for 60 s at 199 Hz?")
    );
    tracer.signal(Signal::INT);
    assert_eq!(tracer.finish().success().stdout, "");

    let shapes: Vec<_> = file_names(folder.path())
        .iter()
        .map(|it| it.replace(|c: char| c.is_ascii_digit(), "0"))
        .collect();
    let expected = ["cpu", "offcpu"].map(|it| {
        ["fold", "svg", "user_stacks"].map(|end| format!("0000-00-00_00-00-00.{it}.{end}"))
    });
    assert_eq!(shapes, expected.as_flattened());
}
