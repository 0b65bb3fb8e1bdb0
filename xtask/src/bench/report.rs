//! `tracer report` beside the usual way to get the same answer, and at ten times the input.

use std::fs;

use anyhow::Result;

use super::footprint::medians;
use super::print_ratio;
use super::tool::shell;
use crate::shell::{Run, root};

pub const NAME: &str = "report";

/// The input, tracer's options, the peer with `{}` for the input, and the target.
const CASES: [(&str, &str, &str, f64); 3] = [
    ("ctf", "-c wakeup --explain 1", "babeltrace2 -o dummy {}", 0.5),
    (
        "old.txt",
        "-c syscall",
        "mawk 'NF == 20 && $5 == 0 { n[$4]++ } END { for (k in n) print n[k], k }' {}",
        1.0,
    ),
    (
        "dump.txt",
        "-c syscall",
        "mawk '/ENTERING_SYSCALL\\)/ { n[$4]++ } END { for (k in n) print n[k], k }' {}",
        1.0,
    ),
];

pub fn measure(rounds: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for scale in [1, 10] {
        shell(&format!("workload ctf {scale}ctf 1.8 {}", scale * 10_000), folder.path())?.run()?;
        for name in ["old.txt", "dump.txt"] {
            let sample = fs::read(root().join("fuzz/samples/rr").join(name))?;
            fs::write(
                folder.path().join(format!("{scale}{name}")),
                sample.repeat(scale * 30_000_000 / sample.len()),
            )?;
        }
    }
    for (input, options, peer, target) in CASES {
        let [small, large] = [1, 10].map(|scale| format!("tracer report {scale}{input} {options}"));
        let results = medians(
            &[&small, &large, &peer.replace("{}", &format!("10{input}"))],
            folder.path(),
            rounds,
        )?;
        println!("\n{NAME}: {input} (median of {rounds} rounds)");
        for (name, (time, size)) in
            ["tracer, on a tenth", "tracer", "the peer"].iter().zip(&results)
        {
            println!("  {name:28} {time:7.0} ms {size:7.1} MB");
        }
        print_ratio("time / the peer's", results[1].0 / results[2].0, target);
        print_ratio("time / that on a tenth", results[1].0 / results[0].0, 11.0);
        print_ratio("memory / that on a tenth", results[1].1 / results[0].1, 1.1);
    }
    Ok(())
}
