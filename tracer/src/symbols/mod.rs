//! Reading code files: names for addresses, and the tables by which stacks are unwound.
//!
//! Every file here is the target's, so it may be malformed, change, or not be what its name says.

pub mod code;
mod debug_file;
mod dwarf;
mod eh_frame;
mod elf;
mod kernel;
pub mod launch;
mod mapped;
mod module;
mod namer;
mod perf_map;
mod root;
mod table;
pub mod usdt;

pub use self::elf::Elf;
pub use self::kernel::KernelSymbols;
pub use self::mapped::{Mapped, undeleted};
pub use self::module::{Module, file_key};
pub use self::namer::Namer;
pub use self::perf_map::PerfMap;
pub use self::root::{Root, open_regular};
