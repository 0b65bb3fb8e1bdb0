//! Timelines in CSV, as people and spreadsheets save them.

use super::{report_on, sample};
use crate::harness::*;

const HEADING: &str = "wall_nsec,op,nbytes,cpu_nsec,pid,execname\n";

fn as_csv(text: &str) -> String {
    report_on(text, "-f csv --strict").success().stdout
}

#[test]
fn other_spellings_read_as_the_clean_file() {
    let clean = format!("{HEADING}1000000,START,,,7,\"a,b\"\n1400000,SCHED,,400000,7,\"a,b\"\n");
    for variant in [
        clean.replace("START", "Start").replace("SCHED", "sched"),
        clean.replace(',', ", ").replace("a, b", "a,b"),
        clean.replace("\"a,b\"", "\" a,b\u{a0}\""),
        clean.replace("wall_nsec", "Wall Nsec").replace("cpu_nsec", "CPU-nsec"),
        clean.replace("execname\n", "execname\nns,,bytes,ns,,\n# a comment, and more\n"),
        clean.replace("execname", "execname,notes").replace("b\"\n", "b\",\"two\nlines\"\n"),
        clean.replace("1000000", "1.000000E+06"),
        format!("# {clean}"),
        "wall_nsec;op;nbytes;cpu_nsec;pid;execname\n\
         1.000.000;START;;;7;a,b\n1.400.000;SCHED;;400.000;7;a,b\n"
            .into(),
    ] {
        assert_eq!(as_csv(&variant), clean, "{variant}");
    }
}

#[test]
fn no_row_is_lost_without_a_word() {
    let name_first = "execname,wall_nsec,op,nbytes,cpu_nsec,pid\n#1,5,START,,,7\n% 2,6,START,,,8\n";
    assert_eq!(as_csv(name_first), format!("{HEADING}5,START,,,7,#1\n6,START,,,8,% 2\n"));
    for (rows, words) in [
        ("#VALUE!,START,,,7,a", &["line 2", "wall_nsec is `#VALUE!`"][..]),
        ("#5,START,,,7,a", &["line 2", "`#5`"]),
        ("#REF!,#REF!,,,#REF!,#REF!", &["line 2", "its op is `#REF!`"]),
        ("5,SCHED,,\"400,000\",7,a", &["line 2", "thousands or have three decimals"]),
    ] {
        report_on(format!("{HEADING}{rows}\n"), "").exits(1, words);
    }
    report_on(format!("5,START,,,7,a\n{HEADING}"), "").exits(1, &["line 2", "rows stand above"]);
    report_on(HEADING.replace("op", "op,pid"), "").exits(1, &["2 columns are named pid"]);
}

#[test]
fn a_long_name_is_cut_between_characters_and_with_a_note() {
    let row = |name: &str| format!("{HEADING}5,START,,,7,{name}\n");
    assert_eq!(as_csv(&row("Пизу Дативи")), row("Пизу Дативи"));
    // As an earlier release wrote a name that the kernel had cut.
    assert_eq!(as_csv(&row(r"обработ\xd1")), row("обработ"));
    let cut = report_on(row(&"名".repeat(20)), "-f csv").exits(0, &["names were cut to 32 bytes"]);
    assert_eq!(cut.stdout, row(&"名".repeat(10)));
}

#[test]
fn text_has_the_summary_before_the_rows() {
    let rows = sample("timeline/run.csv");
    let summary = report_on(&rows, "-c summary").success().stdout;
    assert_eq!(report_on(&rows, "").success().stdout, format!("{summary}\n{rows}"));
    assert_eq!(report_on(&rows, "-c timeline").success().stdout, rows);
}

#[test]
fn a_name_that_the_kernel_cut_ends_in_a_whole_character() {
    needs_root!();
    let folder = Folder::new();
    let program = folder.copy_program(WORKLOAD, "обработчик");
    let rows =
        finish(&mut tracer(&format!("run -c timeline -- {program} getppid 0"))).success().stdout;
    assert!(rows.ends_with(",обработ\n"), "{rows}");
}

#[test]
fn a_later_heading_holds_for_the_rows_below_it() {
    let wide = HEADING.replace("execname", "execname,tid");
    let swapped = "\u{feff}op,wall_nsec,nbytes,pid,cpu_nsec,execname\n,ns,bytes,,ns,\n";
    let joined = format!("{HEADING}{wide}5,START,,,7,sh,8\n{swapped}SCHED,9,,7,3,sh\n");
    assert_eq!(
        report_on(joined, "-f csv --wide --strict").success().stdout,
        format!("{wide}5,START,,,7,sh,8\n9,SCHED,,3,7,sh,7\n")
    );
    report_on(format!("{HEADING}5,START,,,7,sh\nwall_nsec,op,pid\n"), "")
        .exits(1, &["line 3", "no column nbytes"]);
}

#[test]
fn surplus_cells_are_a_name_unless_a_number_may_be_split() {
    let wide = HEADING.replace("execname", "execname,tid");
    for (heading, row, number) in [
        (HEADING, "500000,SCHED,,400,000,812,ssh", "`400,000`"),
        (HEADING, "500000,SCHED,,1,400,500,812,ssh", "`1,400`"),
        (HEADING, "500000,SCHED,,400000,0,812,ssh", "`400000,0`"),
        (HEADING, "500000,START,,,1,812,ssh", "`1,812`"),
        (HEADING, "500000,READ,1,448,,,", "`1,448`"),
        (&wide, "500000,START,,,812,ssh,1,812", "`1,812`"),
    ] {
        report_on(format!("{heading}{row}\n"), "").exits(1, &["line 2", number]);
    }
    for name in ["a,b", "7,up"] {
        let clean = format!("{HEADING}5,SCHED,,4000,812,\"{name}\"\n");
        assert_eq!(as_csv(&clean.replace('"', "")), clean);
    }
    let short = format!("{HEADING}5,SCHED,,400,812,\"a,b\"\n");
    assert_eq!(as_csv(&short.replace('"', "")), short);
    report_on(format!("{HEADING}5,START,,,7,sh,1570\n"), "-f csv").exits(0, &["parts of names"]);
}
