//! Functions and inlined functions, however compilers, linkers and packagers lay out their files.
//!
//! The names are those that gdb gives.

#![cfg(target_arch = "x86_64")]

use std::fs;

use crate::harness::*;

/// A shell script that builds `app`, and the stack of its one `getppid`, from `main` on.
type Layout = (&'static str, &'static str);

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/native");
const WHOLE: &str = "main outer rare cloned middle inner";
const WITHOUT_DWARF: &str = "main outer rare cloned";
const SCOPED: &str = "main job::run job::solve job::(anonymous_namespace)::Solver::step";
const LABELS: &str = "main no_size no_type bare as_data weak labelled nested enclosing";

/// What the scripts can use. `$DEBUG` stands for `/usr/lib/debug`.
const PRELUDE: &str = r#"
gcc() { command gcc -O2 -g -o app "$@"; }
gxx() { command g++ -O2 -g -o app scopes.cc "$@"; }
clang() { clang-16 -O2 -g -o app "$@"; }
has() { readelf -aW app 2>/dev/null | grep -q -e "$1"; }
detach() {
    mkdir -p "$(dirname "$1")" && objcopy --only-keep-debug app "$1"
    objcopy --strip-all --add-gnu-debuglink "$1" app
}
by_id() {
    id=$(readelf -n "$1" 2>/dev/null | sed -n 's/.*Build ID: \(..\)/\1\//p')
    mkdir -p "$DEBUG/.build-id/${id%/*}" && echo "$DEBUG/.build-id/$id.debug"
}
own_id="-Wl,--build-id=0x$(echo "$PWD" | md5sum | cut -c-32)"
behead() { head -c 8 /dev/zero | dd of="$1" bs=1 seek=40 conv=notrunc; head -c 4 /dev/zero | dd of="$1" bs=1 seek=60 conv=notrunc; }
library() {
    echo 'V2 { global: api; nothing; alias; local: *; };' >versions
    gcc library.c -shared -fPIC -Wl,--version-script=versions "$@" && mv app library.so
}
bolt() {
    mv app before && echo 'no_lbr cycles:u:
1 outer 0 1000' >profile
    llvm-bolt-16 before -o app -data profile -reorder-blocks=ext-tsp -split-functions -split-strategy=all "$@"
}
"#;

const COMPILERS: &[Layout] = &[
    ("gcc chain.c && has outer.cold && has cloned.constprop", WHOLE),
    ("gcc chain.c -g0", WITHOUT_DWARF),
    ("gcc chain.c -gdwarf-4", WHOLE),
    ("gcc chain.c -gdwarf64", WHOLE),
    ("gcc chain.c -flto", WHOLE),
    ("gcc chain.c && objcopy -R .debug_aranges app", WHOLE),
    ("clang chain.c", WHOLE),
    ("clang chain.c -gdwarf-4 -gline-tables-only", WHOLE),
    ("clang chain.c -flto=thin -fuse-ld=lld -funique-internal-linkage-names", WHOLE),
    ("clang chain.c -fbasic-block-sections=all -fuse-ld=lld && has outer.__part", WHOLE),
    ("clang chain.c -fbasic-block-sections=all -g0", WITHOUT_DWARF),
    (
        "echo 'outer:1000:10\n 1: 1000\n 2: 1000\n 3: 0\n 4: 0\n 6: 1000' >samples &&
         clang chain.c -fprofile-sample-use=samples -fsplit-machine-functions -fprofile-sample-accurate &&
         has outer.cold",
        WHOLE,
    ),
    ("gxx", SCOPED),
    ("gxx -flto", SCOPED),
    ("gcc labels.S -g0", LABELS),
    ("library && gcc library.c -DCALLER $PWD/library.so", "main api_2 implementation"),
    ("library -s && gcc library.c -DCALLER $PWD/library.so", "main api alias"),
    ("library -s && gcc library.c -DCALLER $PWD/library.so && behead library.so", "main api alias"),
];

const LINKERS: &[Layout] = &[
    ("gcc chain.c -fuse-ld=gold", WHOLE),
    ("gcc chain.c -fuse-ld=mold", WHOLE),
    ("clang chain.c -fuse-ld=lld", WHOLE),
    ("gcc chain.c -no-pie -Wl,-z,noseparate-code", WHOLE),
    ("gcc chain.c -static", WHOLE),
    ("gcc dead.c -c && mv app a.o && gcc chain.c a.o -g0 -Wl,--gc-sections", WITHOUT_DWARF),
    ("gcc chain.c dead.c -ffunction-sections -Wl,--gc-sections", WHOLE),
    ("gcc chain.c -static-pie", WHOLE),
    ("gcc chain.c -Wl,--no-eh-frame-hdr", WHOLE),
    ("gcc chain.c -fno-asynchronous-unwind-tables", WHOLE),
    ("gcc chain.c -Wl,-q && bolt && has outer.cold", WITHOUT_DWARF),
    ("gcc chain.c -no-pie && bolt && has outer.cold", WITHOUT_DWARF),
    ("clang chain.c -gdwarf-4 -Wl,-q && bolt -update-debug-sections && has outer.cold", WHOLE),
];

const PACKAGERS: &[Layout] = &[
    ("gcc chain.c -gsplit-dwarf", WHOLE),
    ("gcc chain.c -gsplit-dwarf -gdwarf-4", WHOLE),
    ("gcc chain.c -gsplit-dwarf -fdebug-types-section", WHOLE),
    ("gcc chain.c -gsplit-dwarf -fdebug-prefix-map=$PWD=/moved", WHOLE),
    ("gcc chain.c -gsplit-dwarf -gdwarf-4 && dwp -e app && rm *.dwo", WHOLE),
    ("clang chain.c -gsplit-dwarf -c -o a.o && clang a.o", WHOLE),
    ("clang chain.c -gsplit-dwarf=single -c -o a.o && clang a.o", WHOLE),
    (
        "clang chain.c -gsplit-dwarf -c -o a.o && clang a.o && llvm-dwp-16 -e app -o app.dwp && rm *.dwo",
        WHOLE,
    ),
    ("gxx -gsplit-dwarf", SCOPED),
    ("gcc chain.c -gz=zlib", WHOLE),
    ("gcc chain.c && objcopy --compress-debug-sections=zstd app", WHOLE),
    ("gcc chain.c && objcopy --compress-debug-sections=zlib-gnu app && has .zdebug_info", WHOLE),
    ("gcc chain.c -Wl,--build-id=none && detach app.debug", WHOLE),
    ("gcc chain.c && detach .debug/app.debug", WHOLE),
    ("gcc chain.c && detach $DEBUG$PWD/app.debug", WHOLE),
    ("gcc chain.c $own_id && detach $(by_id app)", WHOLE),
    ("gcc chain.c $own_id && detach $(by_id app) && behead app", WHOLE),
    ("gcc chain.c -fno-asynchronous-unwind-tables && detach app.debug", WHOLE),
    ("gcc chain.c && cp app b && dwz -m shared app b && has gnu_debugaltlink", WHOLE),
    ("gcc chain.c && cp app b && dwz -5 -m shared app b && has debug_sup", WHOLE),
    (
        "gxx && cp app b && dwz -m shared app b && mv shared $(by_id shared) && detach app.debug",
        SCOPED,
    ),
    (
        "gcc chain.c && objcopy --only-keep-debug app mini && strip -g mini && xz mini &&
         objcopy --strip-all --add-section .gnu_debugdata=mini.xz app",
        WITHOUT_DWARF,
    ),
];

/// Runs each script in a folder of its own, and traces what they have built. The program of the
/// first is called `app0`.
fn build_and_trace(collector: &str, scripts: &[&str]) -> Profile {
    let folder = Folder::new();
    let debug = folder.join("debug");
    fs::create_dir(&debug).unwrap();
    let mut programs = String::new();
    for (index, script) in scripts.iter().enumerate() {
        let own = folder.join(&index.to_string());
        let script = format!(
            "set -e; mkdir {own}; cd {own}; cp -r {SOURCES}/layouts/* {SOURCES}/moved.c .
             {PRELUDE} {script} || exit 1; ln -s app app{index}"
        );
        let built = finish(shell("", &script).env("DEBUG", &debug));
        assert_eq!(built.status, 0, "{}: {}{}", scripts[index], built.stdout, built.stderr);
        programs += &format!("{own}/app{index} && ");
    }
    // The debug folder stays mounted for as long as tracer runs.
    let script = format!(
        "mkdir -p /usr/lib/debug && mount --bind {debug} /usr/lib/debug &&
         $TRACER run -c {collector} -o {0} -- sh -c '{programs} true'",
        folder.join("report.json")
    );
    finish(&mut shell("unshare --mount", &script)).success();
    Report::read(&folder.join("report.json")).profile(collector)
}

/// The stacks of one program that end in `leaf`, from `main` to the frame before that.
fn stacks_to(profile: &Profile, index: usize, leaf: &str) -> Vec<(String, u64)> {
    let mut found = std::collections::BTreeMap::new();
    for (frames, value) in &profile.0 {
        if let [process, frames @ .., last] = &frames[..]
            && *process == format!("app{index}")
            && last == leaf
        {
            let reaches_root = frames[0] == "_start" || frames[0].starts_with("app+");
            let main = frames.iter().position(|frame| frame == "main").filter(|_| reaches_root);
            let words: Vec<_> =
                frames[main.unwrap_or(0)..].iter().map(|frame| frame.replace(' ', "_")).collect();
            *found.entry(words.join(" ")).or_default() += value;
        }
    }
    found.into_iter().collect()
}

#[track_caller]
fn assert_stacks(layouts: &[Layout], calls: u64) {
    let scripts: Vec<_> = layouts.iter().map(|(script, _)| *script).collect();
    let profile = build_and_trace("syscall-stacks", &scripts);
    let mut wrong = String::new();
    for (index, (script, expected)) in layouts.iter().enumerate() {
        let found = stacks_to(&profile, index, "getppid");
        if found != [(expected.to_string(), calls)] {
            wrong += &format!("\n{script}\n    {found:?}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn host_only_names_do_not_depend_on_the_compiler() {
    needs_root!();
    assert_stacks(COMPILERS, 1);
}

#[test]
fn host_only_names_do_not_depend_on_the_linker_or_on_bolt() {
    needs_root!();
    assert_stacks(LINKERS, 1);
}

#[test]
fn host_only_names_do_not_depend_on_where_the_debug_information_is() {
    needs_root!();
    assert_stacks(PACKAGERS, 1);
}

#[test]
fn host_only_moved_code_keeps_its_names_with_each_linker() {
    needs_root!();
    const MOVED: &str = "main plugin_main crunch";
    let layouts = [
        ("gcc moved.c -no-pie", MOVED),
        ("gcc moved.c -static", MOVED),
        ("gcc moved.c -fuse-ld=gold", MOVED),
        ("gcc moved.c -fuse-ld=mold", MOVED),
        ("gcc moved.c -shared -fPIC -fuse-ld=gold -o a.so && gcc $PWD/a.so", MOVED),
        ("gcc moved.c -shared -fPIC -fuse-ld=mold -o a.so && gcc $PWD/a.so", MOVED),
        (
            "gcc moved.c -fPIC -c -o a.o && clang a.o -shared -fuse-ld=lld -o a.so && gcc $PWD/a.so",
            MOVED,
        ),
        ("gcc moved.c -shared -fPIC -Wl,-z,max-page-size=0x200000 -o a.so && gcc $PWD/a.so", MOVED),
    ];
    assert_stacks(&layouts, 10);
}

#[test]
fn host_only_a_stub_has_its_name_and_its_caller() {
    needs_root!();
    let scripts = [
        "library && gcc library.c -DSTUBS $PWD/library.so",
        "library && gcc library.c -DSTUBS $PWD/library.so -Wl,-z,ibtplt",
        "library && gcc library.c -DSTUBS $PWD/library.so -fuse-ld=mold",
        "library && clang library.c -DSTUBS $PWD/library.so -fuse-ld=lld",
    ];
    let profile = build_and_trace("cpu", &scripts);
    for (index, script) in scripts.iter().enumerate() {
        let found = stacks_to(&profile, index, "nothing@plt");
        assert!(matches!(&found[..], [(stack, _)] if stack == "main"), "{script}: {profile}");
    }
}
