//! What `tracer top` takes with a thousand processes, beside procps's `top`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::print_ratio;
use super::tool::shell;
use super::usage::{cpu_seconds, megabytes};

pub const NAME: &str = "top";
/// By then the files have been read, and the window is full.
const WARM_UP: Duration = Duration::from_secs(20);
const MEASURED: Duration = Duration::from_secs(40);
/// What the processes do, and the workload's arguments for that.
const CASES: [(&str, &str); 2] = [
    ("50 wake ten times a second, and the rest sleep", "1000 50 100"),
    ("all wake once a second", "1000 1000 1000"),
];

/// A program that draws on a terminal of 80 by 24 which nobody looks at.
struct Screen {
    script: Child,
    pid: u32,
}

impl Screen {
    fn start(line: &str, folder: &Path) -> Result<Self> {
        let inner = format!("stty rows 24 cols 80; echo $$ >pid; exec env TERM=xterm {line}");
        let mut script = shell(&format!("script --quiet --command '{inner}' /dev/null"), folder)?;
        let script = script.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        sleep(Duration::from_secs(1));
        Ok(Self { script, pid: fs::read_to_string(folder.join("pid"))?.trim().parse()? })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let pid = Pid::from_raw(self.pid.cast_signed());
        let is_running = matches!(self.script.try_wait(), Ok(None));
        let _ = pid.filter(|_| is_running).map(|pid| kill_process(pid, Signal::TERM));
        let _ = self.script.wait();
    }
}

pub fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (case, arguments) in CASES {
        let mut workload = shell(&format!("workload sleepers {arguments}"), folder.path())?;
        let mut workload = workload.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        BufReader::new(workload.stdout.take().context("no stdout")?)
            .read_line(&mut String::new())?;
        let lines = ["top -d 3".into(), format!("tracer top {}", workload.id())];
        let screens = lines.iter().map(|line| Screen::start(line, folder.path()));
        let screens = screens.collect::<Result<Vec<_>>>()?;
        sleep(WARM_UP);
        let began = Instant::now();
        let before =
            screens.iter().map(|screen| cpu_seconds(screen.pid)).collect::<Result<Vec<_>>>()?;
        sleep(MEASURED);
        println!("\n{NAME}: 1,000 processes, of which {case}");
        let mut percent = 0.0;
        for ((screen, before), name) in
            screens.iter().zip(before).zip(["procps's top", "tracer top"])
        {
            percent = 100.0 * (cpu_seconds(screen.pid)? - before) / began.elapsed().as_secs_f64();
            println!("  {name:14} {percent:5.2}% of a core {:6.0} MB", megabytes(screen.pid)?);
        }
        print_ratio("share of a core / 1%", percent, 1.0);
        drop(screens);
        workload.wait()?;
    }
    Ok(())
}
