//! Python functions that are easily taken for each other.

use std::fs;

use crate::harness::*;
use crate::report::json;

const HAS_QUALNAMES: &str = "import sys; assert sys.version_info >= (3, 11)";

/// Each code object is freed before the next is made, often at the same address.
#[test]
fn code_objects_that_had_one_address_keep_their_own_files() {
    needs_root!();
    let script = "import os\n\
        for number in range(10):\n \
         scope = {'call': os.getppid}\n \
         source = 'def render():\\n for _ in range(20): call()'\n \
         exec(compile(source, '/pages/page_%d.html' % number, 'exec'), scope)\n \
         scope['render'](); scope.clear()";
    for_each_python(|python| {
        let profile = run("-c syscall-stacks", python, &["-c", script]).0.profile("syscall-stacks");
        for number in 0..10 {
            let render = format!("render (/pages/page_{number}.html:1)");
            assert_eq!(profile.through(&[&render, "getppid"]), 20, "{render}: {profile}");
        }
    });
}

/// Records a program whose classes come in this order, each with how often its `run` is called.
fn record_methods(python: &str, folder: &Folder, name: &str, classes: &[(&str, u32)]) -> String {
    let mut source = format!("import os\n{}", "\n".repeat(name.len()));
    for (class, calls) in classes {
        source += &format!("class {class}:\n def run(self): os.getppid()\n");
        source += &format!("for _ in range({calls}): {class}().run()\n");
    }
    fs::write(folder.join("app.py"), source).unwrap();
    let path = folder.join(&format!("{name}.tracer"));
    let words = format!("run -c python,syscall-stacks -o {path} -- {python}");
    finish(tracer(&words).arg(folder.join("app.py"))).success();
    path
}

#[test]
fn methods_of_one_name_are_told_apart_in_reports_and_in_a_diff() {
    needs_root!();
    for_each_python(|python| {
        let folder = Folder::new();
        let is_qualified = python_can(python, HAS_QUALNAMES);
        let before = record_methods(python, &folder, "before", &[("Reader", 300), ("Writer", 100)]);
        let mut edited = [("Reader", 30), ("Writer", 150)];
        if is_qualified {
            edited.reverse();
        }
        let after = record_methods(python, &folder, "after", &edited);

        let report = json(&before);
        let rows = report.list("python", "rows").iter().filter(|row| row["name"] == "run");
        let rows: Vec<_> =
            rows.map(|row| (row["count"].as_u64(), row["qualname"].as_str())).collect();
        let [reader, writer] =
            ["Reader.run", "Writer.run"].map(|name| is_qualified.then_some(name));
        assert_eq!(rows, [(Some(300), reader), (Some(100), writer)]);

        let changes = json(&format!("--diff {before} {after}"));
        let rows = changes.list("python", "rows").iter().filter(|row| {
            row["measure"] == "count" && row["name"].as_str().unwrap().contains("run (/tmp")
        });
        let counts =
            |row: &serde_json::Value| ["before", "after"].map(|key| row[key].as_u64().unwrap());
        assert_eq!(rows.clone().map(counts).collect::<Vec<_>>(), [[300, 30], [100, 150]]);
        let first = rows.clone().next().unwrap()["name"].as_str().unwrap();
        assert!(first.starts_with(reader.unwrap_or("run (")), "{first}");
        let stacks: Vec<_> = changes.list("syscall-stacks", "stacks").iter().map(counts).collect();
        let are_matched = stacks.contains(&[300, 30]) && stacks.contains(&[100, 150]);
        assert_eq!(are_matched, is_qualified, "{stacks:?}");
    });
}

#[test]
fn host_only_the_page_shows_qualified_names() {
    needs_root!();
    let folder = Folder::new();
    let recording = record_methods(PYTHON, &folder, "run", &[("Reader", 30000), ("Writer", 1)]);
    finish(&mut tracer(&format!("report {recording} -o {}", folder.join("a.html")))).success();
    let mut page = Page::open(&folder.join("a.html"));
    let first_row = page.evaluate("document.querySelector('#python tbody tr').textContent");
    assert!(first_row.as_str().unwrap().contains("app.pyReader.run"), "{first_row}");
    page.fill("#syscall-stacks input", "Reader.run");
    let matched = page.text("#syscall-stacks .status");
    assert!(matched.starts_with("Matched 30,000"), "{matched}");
}

/// Before 3.9 the path is as it was typed, and the shell had the same pid in another folder.
#[test]
fn a_script_is_found_in_the_folder_in_which_python_started() {
    needs_root!();
    for_each_python(|python| {
        let folder = Folder::new();
        // tracer must have read the interpreter by the time of the call.
        let seconds = unless_emulated(0.5, 10.0);
        let source =
            format!("import os, time\ntime.sleep({seconds}); os.getppid(); time.sleep(0.2)");
        fs::write(folder.join("app.py"), source).unwrap();
        let script = format!("sleep 0.2; cd {}; exec {python} app.py", folder.path());
        let profile = run("-c syscall-stacks", "sh", &["-c", &script]).0.profile("syscall-stacks");
        let module = format!("<module> ({}:1)", folder.join("app.py"));
        assert_eq!(profile.through(&[&module, "getppid"]), 1, "{profile}");
    });
}
