//! From the strings of a code object to its function and its frames.

use std::path::{Path, PathBuf};

use tracer_ebpf::python::part;

use crate::model::function::Function;
use crate::model::name::printable;
use crate::model::profile::Frame;
use crate::runtimes::python::LANGUAGE;
use crate::runtimes::python::interpreter::Version;

/// A string or a bytes object, as it lies in memory.
#[derive(Default)]
pub struct Text {
    /// The bytes in a character; 0 for bytes.
    pub width: u8,
    pub bytes: Vec<u8>,
}

/// A code object.
pub struct Code {
    pub function: Function,
    version: Version,
    line_table: Vec<u8>,
}

impl Text {
    /// As the file system would have it: Python keeps an undecodable byte as a lone surrogate.
    fn encoded(&self) -> Vec<u8> {
        if self.width == 0 {
            return self.bytes.clone();
        }
        let mut encoded = Vec::new();
        for unit in self.bytes.chunks_exact(self.width.into()) {
            match unit.iter().rev().fold(0, |point, byte| point << 8 | u32::from(*byte)) {
                escaped @ 0xdc80..=0xdcff => encoded.push(escaped as u8),
                point => encoded.extend(
                    char::from_u32(point).unwrap_or('\u{fffd}').encode_utf8(&mut [0; 4]).bytes(),
                ),
            }
        }
        encoded
    }
}

impl Code {
    /// Makes it of its [`part`]s. Before 3.9, a script's own path is as it was typed in `folder`.
    pub fn new(
        mut texts: [Text; part::COUNT],
        first_line: u32,
        version: Version,
        folder: Option<&Path>,
    ) -> Self {
        let [name, file, qualname] =
            [part::NAME, part::FILE, part::QUALNAME].map(|part| texts[usize::from(part)].encoded());
        let file = match folder {
            Some(folder)
                if version < Version(3, 9) && !file.starts_with(b"<") && !file.is_empty() =>
            {
                let path = folder
                    .join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&file));
                path.components().collect::<PathBuf>().into_os_string().into_encoded_bytes()
            }
            _ => file,
        };
        let function = Function {
            file: printable(&file).into(),
            name: printable(&name).into(),
            line: first_line,
            qualname: (!qualname.is_empty()).then(|| printable(&qualname).into()),
        };
        let line_table = std::mem::take(&mut texts[usize::from(part::LINE_TABLE)].bytes);
        Self { function, version, line_table }
    }

    /// Returns the line of a frame's position, unless the line table does not reach that far.
    pub fn line_at(&self, position: i32) -> Option<u32> {
        self.version.line_at(&self.line_table, self.function.line, position)
    }

    /// Returns the frame that is at this position.
    pub fn frame(&self, position: Option<i32>) -> Frame {
        let current_line = position.and_then(|position| self.line_at(position));
        Frame { current_line, ..Frame::of_function(LANGUAGE, &self.function) }
    }
}
