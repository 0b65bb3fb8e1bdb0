//! The D language, compiled to BPF.
//!
//! ```text
//! text ──> syntax ──tree──> check ──ir──> emit ──instructions──> run (load, attach, print)
//!                             ^
//!              prelude, providers: the built-in names, written in D
//! ```

mod check;
mod diagnostic;
mod emit;
mod format;
mod ir;
mod options;
mod outline;
mod providers;
pub mod run;
mod syntax;

pub use self::check::compile;
pub use self::diagnostic::Source;
pub use self::emit::Object;
pub use self::options::Options;
pub use self::providers::{Part, Subjects};

/// Returns whether a script's pragmas and syntax are valid. Names and types are not checked.
#[cfg(any(test, fuzzing))]
pub fn is_well_formed(script: &[u8]) -> bool {
    let macros = syntax::Macros { has_defaults: true, ..Default::default() };
    let parse = |text: Vec<u8>| {
        syntax::Parser::new(&text, Some(0), &macros, &mut Default::default(), |_| false).script()
    };
    syntax::take_pragmas(script, 0, &mut Options::default()).and_then(parse).is_ok()
}

/// Runs `work` on a thread with a 256 MiB stack, and waits for its result. The checker needs that
/// much because it recurses over expressions, and inlines nest them.
pub fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
