//! The folder of an rr trace. The old one is text; today's is binary, and rr itself dumps it.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use super::dump;
use crate::files::reading::Reading;
use crate::files::text::Text;
use crate::files::{Meter, Opened, detect};
use crate::model::name::{printable, whole_characters};

/// Opens the folder of an rr trace, old or binary. Returns `None` if the folder is not rr's.
pub fn open(folder: &Path, meter: &Meter) -> Result<Option<Opened>> {
    if folder.join("trace_0").is_file() {
        let parts = (0..)
            .map(|number| folder.join(format!("trace_{number}")))
            .take_while(|path| path.is_file());
        let mut bytes: Box<dyn Read + Send> = Box::new(io::empty());
        for part in parts {
            bytes = Box::new(bytes.chain(detect::open_file(&part, meter)?));
        }
        let Opened { contents, reader } = detect::open_stream(bytes).context("trace_0")?;
        return Ok(Some(Opened::new(contents, |reading| reader(reading).context("trace_0"))));
    }
    ensure!(
        !folder.join("latest-trace").exists(),
        "it is the folder that holds all of rr's traces; give one of them, such as its \
         latest-trace"
    );
    let is_binary = ["version", "events"].iter().all(|name| folder.join(name).is_file());
    let folder = std::path::absolute(folder)?;
    let meter = meter.clone();
    Ok(is_binary
        .then(|| Opened::new(dump::contents(), move |reading| read_dump(&folder, &meter, reading))))
}

fn read_dump(folder: &Path, meter: &Meter, reading: &mut Reading) -> Result<()> {
    let mut complaints = tempfile::tempfile()?;
    let mut rr = Command::new("rr");
    rr.args(["dump", "-b"])
        .arg(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(complaints.try_clone()?);
    let mut rr = rr.spawn().map_err(|error| {
        anyhow!(
            "it is a binary trace, which only rr can read, and rr does not start ({}); install it, or give the text of `rr dump -b` from a machine that has it",
            error.kind()
        )
    })?;
    let output = meter.follow(rr.stdout.take().context("rr has no output")?);
    // If this ends early, the pipe closes and a signal ends rr.
    let read = dump::read(Text::after(&[], Box::new(output))?, reading);
    let status = rr.wait()?;
    let mut message = Vec::new();
    complaints.rewind()?;
    complaints.take(500).read_to_end(&mut message)?;
    ensure!(
        status.success() || (read.is_err() && message.is_empty()),
        "`rr dump` failed ({status}): {}",
        printable(
            &whole_characters(&message)
                .trim_ascii()
                .iter()
                .map(|&byte| if byte == b'\n' { b' ' } else { byte })
                .collect::<Vec<_>>()
        )
    );
    read.context("in `rr dump -b`")
}
