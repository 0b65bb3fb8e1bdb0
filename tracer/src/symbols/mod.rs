//! Reading code files: names for addresses, and the tables by which stacks are unwound.
//!
//! Every file here is the target's, so it may be malformed, change, or not be what its name says.

pub mod code;
mod debug_file;
mod dwarf;
mod eh_frame;
mod elf;
mod elf_symbols;
mod held_file;
mod kernel;
pub mod launch;
mod mapped;
mod module;
mod namer;
mod perf_map;
mod perf_map_file;
mod plt;
mod root;
mod rows;
mod scopes;
mod sectionless;
mod segments;
mod table;
mod units;
pub mod usdt;

pub use self::eh_frame::only;
pub use self::elf::{Elf, relative_pointers, relocations};
pub use self::held_file::file_key;
pub use self::kernel::KernelSymbols;
pub use self::mapped::{Mapped, undeleted};
pub use self::module::Module;
pub use self::namer::Namer;
pub use self::perf_map::{JitName, PerfMap, Sample};
pub use self::perf_map_file::{PerfMapFile, Reading};
pub use self::root::{Root, open_regular};
pub use self::rows::Rows;
pub use self::segments::{file_offset, read_at};
pub use self::table::SymbolTable;
