//! Builds the C workload as compilers and distributions would, with and without its symbols.

use std::process::Command;

const SCRIPT: &str = r#"
objcopy() { command "${CROSS_COMPILE}objcopy" "$@"; }
cc="${CC:-${CROSS_COMPILE}gcc} -O2 -g -Wall -Wextra -Werror -fno-optimize-sibling-calls -fno-ipa-icf -pthread"
$cc -fomit-frame-pointer -o plain "$SOURCES/stacks.c" -ldl
$cc -fno-omit-frame-pointer -o with-frame-pointers "$SOURCES/stacks.c" -ldl
$cc -O0 -o unoptimised "$SOURCES/stacks.c" -ldl
$cc -fomit-frame-pointer -shared -fPIC -o first.so "$SOURCES/plugin.c" -DWORK=first_work
$cc -fomit-frame-pointer -shared -fPIC -o other.so "$SOURCES/plugin.c" -DWORK=other_work
$cc -g0 -fno-omit-frame-pointer -fno-asynchronous-unwind-tables -o without-tables "$SOURCES/stacks.c" -ldl
$cc -g0 -fomit-frame-pointer -fno-asynchronous-unwind-tables -o without-either "$SOURCES/stacks.c" -ldl

$cc -o faults "$SOURCES/faults.c"
$cc -o moved "$SOURCES/moved.c"
$cc -shared -fPIC -o moved.so "$SOURCES/moved.c"
$cc -fno-omit-frame-pointer -o jit "$SOURCES/jit.c"

$cc -o markers "$SOURCES/markers.c"
$cc -fno-pie -no-pie -o launcher "$SOURCES/launcher.c"
for build in "O0 -O0" "O2 -O2" "fixed -Os -fno-pie -no-pie" "static -static"; do
    $cc ${build#* } -o "operands-${build%% *}" "$SOURCES/operands.c"
    $cc ${build#* } -fno-builtin -U_FORTIFY_SOURCE -o "chosen-${build%% *}" "$SOURCES/chosen.c"
done
$cc -DFUTURE_PYTHON -rdynamic -o future-python "$SOURCES/stacks.c" -ldl

objcopy --strip-all plain stripped
objcopy --only-keep-debug --compress-debug-sections plain plain.debug
objcopy --remove-section .note.gnu.build-id --add-gnu-debuglink plain.debug stripped linked
objcopy --compress-debug-sections=zstd plain with-zstd
objcopy --strip-debug plain.debug mini
xz --force mini
objcopy --add-section .gnu_debugdata=mini.xz stripped with-mini-debug
readelf -n plain | sed -n 's/.*Build ID: //p' >build-id
"#;

fn main() {
    println!("cargo::rerun-if-changed=native");
    let status = Command::new("sh")
        .args(["-ec", SCRIPT])
        .env("SOURCES", concat!(env!("CARGO_MANIFEST_DIR"), "/native"))
        .current_dir(std::env::var_os("OUT_DIR").unwrap())
        .status();
    assert!(status.unwrap().success(), "the tests need cc, binutils and xz");
}
