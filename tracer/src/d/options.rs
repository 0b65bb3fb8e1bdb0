//! What `-x` and `#pragma D option` set.

use crate::model::units::parse_size;

const OF_PRINTING: &str = "quiet flowindent aggsortkey aggsortrev aggsortkeypos aggsortpos rawbytes stackindent printsize \
    agghist aggpack aggzoom encoding";
const OF_COMPILING: &str = "zdefs defaultargs argref empty strsize stackframes ustackframes maxframes \
    bufsize aggsize dynvarsize scratchsize nspec specsize bufpolicy cpu dialect";
/// These and the next tune what tracer does in another way, or allow what it does not do at all.
const RATES: &str = "aggrate switchrate cleanrate statusrate";
const WITHOUT_EFFECT: &str = "temporal bufresize destructive evaltime jstackframes jstackstrsize \
    mangled nolibs knodefs errtags droptags stdc version";
const UNITS: [(&str, u64); 7] = [
    ("ns nsec", 1),
    ("us usec", 1_000),
    ("ms msec", 1_000_000),
    ("s sec", 1_000_000_000),
    ("m min", 60_000_000_000),
    ("h hour", 3_600_000_000_000),
    ("d day", 86_400_000_000_000),
];
/// Enough for a record of one value.
const MIN_BUFFER_BYTES: u64 = 60;
const MAX_STRING_BYTES: u64 = 4096;
const MAX_ARENA_BYTES: u64 = 8192;
pub const MAX_FRAMES: u64 = 1000;

/// Which records are printed.
#[derive(Clone, Copy, PartialEq)]
pub enum BufferPolicy {
    /// All, as they come.
    Switch,
    /// The last `buffer_bytes` of them, at the end.
    Ring,
    /// The first `buffer_bytes` of them, after which tracing ends.
    Fill,
}

/// Whose layout `trace`, `print` and `llquantize` have.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Oracle,
    /// macOS and FreeBSD have it too.
    Illumos,
}

#[derive(Clone)]
pub struct Options {
    pub dialect: Dialect,
    /// Probes fire on this one alone.
    pub cpu: Option<u32>,
    /// Counts and sums get bars.
    pub draws_totals: bool,
    /// A distribution takes one line.
    pub packs_distributions: bool,
    /// The longest bar nearly fills its room.
    pub zooms_bars: bool,
    /// Without it, bars are drawn in ASCII and packed distributions in blocks.
    pub draws_blocks: Option<bool>,
    pub quiet: bool,
    pub flow_indent: bool,
    pub allows_no_match: bool,
    pub has_default_arguments: bool,
    pub allows_extra_arguments: bool,
    pub allows_empty: bool,
    pub shows_bytes: bool,
    pub buffer_policy: BufferPolicy,
    pub sorts_by_key: bool,
    pub sorts_in_reverse: bool,
    pub first_sort_key: usize,
    pub sort_aggregation: usize,
    /// With the zero at its end.
    pub string_bytes: u32,
    pub frames: [u32; 2],
    pub stack_indent: usize,
    pub printed_bytes: usize,
    pub buffer_bytes: u64,
    pub aggregation_bytes: u64,
    pub variable_bytes: u64,
    /// For `alloca` and `copyin`, in one firing of a probe.
    pub arena_bytes: u32,
    pub speculations: u32,
    pub speculation_bytes: usize,
}

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

/// Parses a rate such as `997` or `10hz`, or a time such as `5s`, into a period in nanoseconds. A
/// rate of 0 gives 0. Returns `None` if the text is neither, or overflows.
pub fn period_ns(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let number = digits.parse::<u64>().ok()?;
    let unit = text[digits.len()..].to_lowercase();
    match &*unit {
        "" | "hz" => Some(1_000_000_000u64.checked_div(number).unwrap_or(0)),
        unit => number.checked_mul(UNITS.iter().find(|(names, _)| lists(names, unit))?.1),
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            quiet: false,
            flow_indent: false,
            allows_no_match: false,
            has_default_arguments: false,
            allows_extra_arguments: false,
            allows_empty: false,
            shows_bytes: false,
            buffer_policy: BufferPolicy::Switch,
            dialect: Dialect::Oracle,
            cpu: None,
            draws_totals: false,
            packs_distributions: false,
            zooms_bars: false,
            draws_blocks: None,
            sorts_by_key: false,
            sorts_in_reverse: false,
            first_sort_key: 0,
            sort_aggregation: 0,
            string_bytes: 257,
            frames: [20, 100],
            stack_indent: 14,
            printed_bytes: usize::MAX,
            buffer_bytes: 4 << 20,
            aggregation_bytes: 4 << 20,
            variable_bytes: 4 << 20,
            arena_bytes: MAX_ARENA_BYTES as u32,
            speculations: 16,
            speculation_bytes: 4 << 20,
        }
    }
}

impl Options {
    /// Sets one option from `NAME` or `NAME=VALUE`. The error is a message for the user.
    pub fn set(&mut self, setting: &str) -> Result<(), String> {
        let (name, value) =
            setting.split_once('=').map_or((setting, None), |(name, value)| (name, Some(value)));
        let refusal = |expected: &str| {
            format!("the option {name} cannot be {:?}; give {expected}", value.unwrap_or_default())
        };
        let flag = || match value.map(str::to_lowercase).as_deref() {
            None | Some("yes" | "true" | "on" | "set" | "enable" | "enabled") => Ok(true),
            Some("no" | "false" | "off" | "unset" | "disable" | "disabled") => Ok(false),
            _ => Err(refusal("yes or no")),
        };
        // The units of a size are powers of 1024.
        let size = |least: u64, most: u64| {
            let binary = value.map(|text| {
                if text.ends_with(|last: char| last.is_ascii_digit()) {
                    text.into()
                } else {
                    format!("{text}i")
                }
            });
            let number = binary
                .and_then(|text| parse_size(&text).ok())
                .filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| refusal(&format!("a number from {least} to {most}")))
        };
        match name {
            "quiet" => self.quiet = flag()?,
            "flowindent" => self.flow_indent = flag()?,
            "zdefs" => self.allows_no_match = flag()?,
            "defaultargs" => self.has_default_arguments = flag()?,
            "argref" => self.allows_extra_arguments = flag()?,
            "empty" => self.allows_empty = flag()?,
            "aggsortkey" => self.sorts_by_key = flag()?,
            "aggsortrev" => self.sorts_in_reverse = flag()?,
            "aggsortkeypos" => self.first_sort_key = size(0, 1 << 16)? as usize,
            "aggsortpos" => self.sort_aggregation = size(0, 1 << 16)? as usize,
            "rawbytes" => self.shows_bytes = flag()?,
            "strsize" => self.string_bytes = 1 + size(2, MAX_STRING_BYTES)? as u32,
            "stackframes" => self.frames[0] = size(1, MAX_FRAMES)? as u32,
            "ustackframes" => self.frames[1] = size(1, MAX_FRAMES)? as u32,
            "maxframes" => self.frames = [size(1, MAX_FRAMES)? as u32; 2],
            "stackindent" => self.stack_indent = size(0, 1024)? as usize,
            "printsize" => self.printed_bytes = size(1, 1 << 30)? as usize,
            "bufsize" => self.buffer_bytes = size(MIN_BUFFER_BYTES, 1 << 30)?,
            "aggsize" => self.aggregation_bytes = size(16, 1 << 31)?,
            "dynvarsize" => self.variable_bytes = size(1, 1 << 31)?,
            "scratchsize" => self.arena_bytes = size(1, MAX_ARENA_BYTES)? as u32,
            "nspec" => self.speculations = size(0, 1 << 16)? as u32,
            "specsize" => self.speculation_bytes = size(0, 1 << 30)? as usize,
            "agghist" => self.draws_totals = flag()?,
            "aggpack" => self.packs_distributions = flag()?,
            "aggzoom" => self.zooms_bars = flag()?,
            "cpu" => self.cpu = Some(size(0, 1 << 16)? as u32),
            "encoding" => match value {
                Some("ascii") => self.draws_blocks = Some(false),
                Some("utf8") => self.draws_blocks = Some(true),
                _ => return Err(refusal("ascii or utf8")),
            },
            "dialect" => match value {
                Some("oracle") => self.dialect = Dialect::Oracle,
                Some("illumos") => self.dialect = Dialect::Illumos,
                _ => return Err(refusal("oracle or illumos")),
            },
            "bufpolicy" => match value {
                Some("switch") => self.buffer_policy = BufferPolicy::Switch,
                Some("ring") => self.buffer_policy = BufferPolicy::Ring,
                Some("fill") => self.buffer_policy = BufferPolicy::Fill,
                _ => return Err(refusal("switch, ring or fill")),
            },
            "stdc" if !matches!(value, Some("a" | "c" | "s" | "t")) => {
                return Err(refusal("a, c, s or t"));
            }
            _ if lists(RATES, name) && value.and_then(period_ns).is_none() => {
                return Err(refusal("a rate such as 10hz, or a time such as 100ms"));
            }
            _ if lists(RATES, name) || lists(WITHOUT_EFFECT, name) => {}
            _ => {
                return Err(format!(
                    "the option {setting} is unknown, or not supported; remove it"
                ));
            }
        }
        Ok(())
    }

    /// Sets an option while the script runs, which is refused for those that affect compilation.
    /// The error is in dtrace's words.
    pub fn change(&mut self, setting: &str) -> Result<(), &'static str> {
        let name = setting.split('=').next().unwrap_or_default();
        if lists(OF_COMPILING, name) {
            Err("Operation illegal when tracing is active")
        } else if [OF_PRINTING, RATES, WITHOUT_EFFECT].iter().any(|names| lists(names, name)) {
            self.set(setting).map_err(|_| "Invalid value for specified option")
        } else {
            Err("Invalid option name")
        }
    }
}
