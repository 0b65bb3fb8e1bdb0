//! dtrace's command line. Scripts keep their order and can come between other words, as with
//! getopt.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::d::{Options, Part};

pub enum Script {
    File(PathBuf),
    Text(String, Part),
}

#[derive(Default)]
pub struct Arguments {
    pub scripts: Vec<Script>,
    /// What `-x` and the flags that stand for an option give, in order.
    settings: Vec<String>,
    /// For `$1` and on.
    pub operands: Vec<String>,
    pub lists: bool,
    pub only_compiles: bool,
    pub shows_version: bool,
    pub preprocesses: bool,
    pub preprocessor_flags: Vec<String>,
    pub pids: Vec<u32>,
    pub command: Option<String>,
    pub output: Option<PathBuf>,
}

impl Arguments {
    /// Parses dtrace's arguments, without the program's name. With `-l` and no script, the script
    /// is `:::`.
    pub fn parse(words: Vec<OsString>) -> Result<Self, String> {
        let words: Result<Vec<_>, _> = words.into_iter().map(OsString::into_string).collect();
        let mut words = words.map_err(|word| format!("{} is not UTF-8", word.display()))?;
        // Linux passes all the flags of a `#!` line as one word.
        if let Some(line) = words
            .first()
            .filter(|word| {
                word.starts_with('-') && word.trim_end().ends_with('s') && !word.contains('{')
            })
            .cloned()
        {
            words.splice(..1, line.split_whitespace().map(String::from));
        }
        let mut words = words.into_iter();
        let mut parsed = Self::default();
        while let Some(word) = words.next() {
            match word.strip_prefix('-').filter(|letters| !letters.is_empty()) {
                Some("-") => parsed.operands.extend(&mut words),
                Some(letters) => parsed.take_letters(letters, &mut words)?,
                None => parsed.operands.push(word),
            }
        }
        if parsed.scripts.is_empty() && !parsed.shows_version {
            parsed
                .lists
                .then_some(())
                .ok_or("there is no script; give one with -n 'CLAUSE' or -s FILE")?;
            parsed.scripts.push(Script::Text(":::".into(), Part::Name));
        }
        Ok(parsed)
    }

    /// Returns the default options with the command line's settings applied. This is apart from
    /// `parse` because, to dtrace, a wrong option is a failure and not wrong usage.
    pub fn options(&self) -> Result<Options, String> {
        let mut options = Options::default();
        self.settings.iter().try_for_each(|setting| options.set(setting)).map(|()| options)
    }

    /// Returns the values of `$0` and on: the first script's path or `dtrace`, then the operands.
    pub fn macros(&self) -> Vec<String> {
        let name = if let Some(Script::File(path)) = self.scripts.first() {
            path.display().to_string()
        } else {
            "dtrace".into()
        };
        [name].into_iter().chain(self.operands.iter().cloned()).collect()
    }

    fn take_letters(
        &mut self,
        letters: &str,
        words: &mut impl Iterator<Item = String>,
    ) -> Result<(), String> {
        for (index, letter) in letters.char_indices() {
            match letter {
                'q' => self.settings.push("quiet".into()),
                'Z' => self.settings.push("zdefs".into()),
                'F' => self.settings.push("flowindent".into()),
                'l' => self.lists = true,
                'e' => self.only_compiles = true,
                'C' => self.preprocesses = true,
                'V' => self.shows_version = true,
                // Each action that this would allow is refused by name.
                'w' => {}
                _ if "nsPmfpcoxbDUI".contains(letter) => {
                    let rest = Some(letters[index + 1..].trim_start().to_owned())
                        .filter(|rest| !rest.is_empty());
                    return self.take_value(
                        letter,
                        rest.or_else(|| words.next()).ok_or(format!("-{letter} needs a value"))?,
                    );
                }
                _ => {
                    return Err(format!(
                        "-{letter} is unknown, or not supported; `tracer dtrace --help` lists the flags"
                    ));
                }
            }
        }
        Ok(())
    }

    fn take_value(&mut self, letter: char, value: String) -> Result<(), String> {
        match letter {
            's' => self.scripts.push(Script::File(value.into())),
            'n' => self.scripts.push(Script::Text(value, Part::Name)),
            'f' => self.scripts.push(Script::Text(value, Part::Function)),
            'm' => self.scripts.push(Script::Text(value, Part::Module)),
            'P' => self.scripts.push(Script::Text(value, Part::Provider)),
            'p' => self.pids.push(
                crate::cli::attach::parse_id(&value)
                    .map_err(|_| format!("-p {value} is no pid"))?,
            ),
            'c' if self.command.is_some() => {
                return Err("a second -c is not supported; start both from a shell script".into());
            }
            'c' => self.command = Some(value),
            'o' => self.output = Some(value.into()),
            'x' => match value.split_once('=') {
                None if value == "cpp" => self.preprocesses = true,
                Some(("define", name)) => self.take_value('D', name.into())?,
                Some(("undef", name)) => self.take_value('U', name.into())?,
                Some(("incdir", name)) => self.take_value('I', name.into())?,
                Some(("stdc", "s")) => self.preprocessor_flags.push("-traditional-cpp".into()),
                _ => self.settings.push(value),
            },
            'b' => self.settings.push(format!("bufsize={value}")),
            _ => self.preprocessor_flags.push(format!("-{letter}{value}")),
        }
        Ok(())
    }
}
