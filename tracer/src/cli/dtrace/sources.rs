//! Reading scripts, through the C preprocessor if that is asked for.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::arguments::{Arguments, Script};
use crate::d::{Part, Source};
use crate::system::console::describe;

const MAX_SCRIPT_BYTES: u64 = 16 << 20;
/// Headers then leave out what only GNU C can read.
const PREPROCESSOR_FLAGS: [&str; 5] = ["-U__GNUC__", "-Ulinux", "-Uunix", "-D__SUNW_D=1", "-w"];

/// Returns the text of each script on the command line, in order. With `-C`, those from files go
/// through the C preprocessor.
pub fn read(arguments: &Arguments) -> Result<Vec<Source>> {
    let source = |script: &Script| match script {
        Script::Text(text, last_part) => {
            let description = text.split(['/', '{']).next().unwrap_or_default();
            let is_short = description.len() < 200 && !description.trim_end().contains('\n');
            let name = if is_short {
                format!("description '{description}'")
            } else {
                "the script of -n".into()
            };
            Ok(Source { name, text: text.clone().into(), last_part: *last_part })
        }
        Script::File(path) => {
            let text = read_file(path)
                .map_err(|error| anyhow!("cannot read {}: {}", path.display(), describe(&error)))?;
            ensure!(
                (text.len() as u64) < MAX_SCRIPT_BYTES,
                "{} is larger than 16 MiB, which is too large for a script",
                path.display()
            );
            let text = if arguments.preprocesses {
                preprocess(&text, path, &arguments.preprocessor_flags)?
            } else {
                text
            };
            Ok(Source { name: format!("script '{}'", path.display()), text, last_part: Part::Name })
        }
    };
    arguments.scripts.iter().map(source).collect()
}

/// Reads at most `MAX_SCRIPT_BYTES` of a script. A byte order mark is dropped, and UTF-16 is
/// decoded.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    let mut text = Vec::new();
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    decoded.take(MAX_SCRIPT_BYTES).read_to_end(&mut text).map(|_| text)
}

fn preprocess(text: &[u8], path: &Path, flags: &[String]) -> Result<Vec<u8>> {
    let mut file = tempfile::tempfile()?;
    let skipped =
        if text.starts_with(b"#!") { text.find_byte(b'\n').unwrap_or(text.len()) } else { 0 };
    file.write_all(&text[skipped..]).and_then(|()| file.rewind())?;
    let mut cpp = Command::new("cpp");
    cpp.args(PREPROCESSOR_FLAGS)
        .arg("-iquote")
        .arg(std::path::absolute(path)?.with_file_name(""))
        .args(flags);
    let output = cpp
        .stdin(file)
        .stderr(io::stderr())
        .output()
        .context("-C needs the C preprocessor; install cpp")?;
    ensure!(output.status.success(), "the C preprocessor has refused {}", path.display());
    Ok(output.stdout)
}
