//! Any bytes as a trace, a D script or a conversation: for the fuzzers, and for tests that damage
//! the samples.

use std::fs;

use anyhow::Result;
use bstr::ByteSlice;

use crate::collectors;
use crate::files::{Inputs, Query};
use crate::model::options::Options;
use crate::output::{self, Format};
use crate::session::{Progress, Session};

/// Bytes that have this are a CTF trace: its metadata, and then its streams.
const NEXT_FILE: &[u8] = b"\n--next file--\n";

/// Reads all that the input holds, and writes it in the formats that do sums of their own.
pub fn report(bytes: &[u8]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let ends: Vec<_> = bytes.find_iter(NEXT_FILE).take(4).chain([bytes.len()]).collect();
    let names = if ends.len() == 1 { &["input"][..] } else { &["metadata", "0", "1", "2", "3"] };
    let mut start = 0;
    for (name, &end) in names.iter().zip(&ends) {
        fs::write(folder.path().join(name), &bytes[start.min(end)..end])?;
        start = end + NEXT_FILE.len();
    }
    let inputs = Inputs::open(&[folder.path().join(names[0])])?;
    let options =
        Options { latency: inputs.contents.has_latency, ..inputs.contents.options.clone() };
    let wanted = inputs.contents.usual.iter().filter_map(|name| collectors::find(name)).collect();
    let document = Session::unattended(wanted, options, Progress::silent(), |needs| {
        inputs.read(Query::whole(needs))
    })?;
    for format in [Format::Text, Format::Json, Format::Stacks, Format::Pprof] {
        output::to_bytes(format, &document, "")?;
    }
    Ok(())
}

/// Compiles the bytes as a D script, as far as can be done without loading it.
#[cfg(target_os = "linux")]
pub fn script(bytes: &[u8]) -> Result<()> {
    use crate::d::{self, Object, Options, Part, Source, Subjects};
    let compile = || {
        let sources = [Source { name: "script".into(), text: bytes.into(), last_part: Part::Name }];
        let options = Options { allows_extra_arguments: true, ..Options::default() };
        let subjects = Subjects { running: vec![std::process::id()], launched: None };
        let program = d::compile(
            &sources,
            options,
            ["script", "7", "name"].map(String::from).into(),
            &subjects,
        );
        Object::emit(program.map_err(anyhow::Error::msg)?).map(drop)
    };
    d::with_large_stack(compile)?
}

/// Returns whether the bytes parse as a D script. It does no more than parse, so the fuzzer gets
/// through far more inputs.
#[cfg(target_os = "linux")]
pub fn script_syntax(bytes: &[u8]) -> bool {
    crate::d::is_well_formed(bytes)
}

/// Plays the bytes as the transcript of a connection, and panics if what is found in it breaks the
/// rules for exchanges and their names.
#[cfg(target_os = "linux")]
pub fn conversation(bytes: &[u8]) {
    collectors::requests::protocols::replay::Replay::of(bytes);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, TestRunner};

    use super::*;

    /// What is put in place of a few bytes of a sample.
    const DAMAGE: [&[u8]; 9] = [
        b"",
        b"\n",
        b"\0",
        b"\xff\xff\xff\xff",
        b"99999999999999999999",
        b"-1",
        b"0",
        b" ",
        b"4000000000000000000",
    ];

    fn damaged(
        mut bytes: Vec<u8>,
        changes: &[(Index, usize, &[u8])],
        cut: Option<Index>,
    ) -> Vec<u8> {
        for (place, length, new) in changes {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), new.iter().copied());
        }
        bytes.truncate(cut.map_or(usize::MAX, |place| place.index(bytes.len())));
        bytes
    }

    #[test]
    fn damage_to_any_sample_is_read_or_refused() {
        let folders = fs::read_dir("../fuzz/samples").unwrap().map(|entry| entry.unwrap().path());
        for sample in folders
            .flat_map(|folder| fs::read_dir(folder).unwrap())
            .map(|entry| entry.unwrap().path())
        {
            let bytes = fs::read(&sample).unwrap();
            let extension = sample.extension().and_then(|extension| extension.to_str());
            let is_script = extension == Some("d");
            let read: fn(&[u8]) -> Result<()> = match extension {
                #[cfg(target_os = "linux")]
                Some("d") => script,
                #[cfg(target_os = "linux")]
                Some("transcript") => |bytes| {
                    conversation(bytes);
                    Ok(())
                },
                #[cfg(not(target_os = "linux"))]
                Some("d" | "transcript") => continue,
                _ => report,
            };
            read(&bytes).unwrap_or_else(|error| panic!("{sample:?}: {error:#}"));
            let change = (any::<Index>(), 0..5usize, prop::sample::select(&DAMAGE[..]));
            let cases =
                (prop::collection::vec(change, 0..4), prop::option::weighted(0.3, any::<Index>()));
            let outcome = TestRunner::new(Config { cases: 150, ..crate::model::seeded() }).run(
                &cases,
                |(changes, cut)| {
                    if let Err(error) = read(&damaged(bytes.clone(), &changes, cut)) {
                        let is_stray = |character: char| {
                            character.is_control() && !(is_script && character == '\n')
                        };
                        let message = format!("{error:#}");
                        let has_panicked = error.is::<crate::backend::Ended>();
                        prop_assert!(!has_panicked && !message.contains(is_stray), "{message:?}");
                    }
                    Ok(())
                },
            );
            outcome.unwrap_or_else(|failure| panic!("{sample:?}: {failure}"));
        }
    }
}
