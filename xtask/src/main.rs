//! The project's chores: `cargo xtask --help`.

mod answers;
mod bench;
mod drill;
mod ebpf;
mod fuzz;
mod guest;
mod imports;
mod installs;
mod lint;
mod package;
mod packages;
mod pythons;
mod runtimes;
mod scorecard;
mod script;
mod servers;
mod shell;
mod testing;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install what the tests need and run them, asking for root where they need it.
    Test {
        /// Passed to the tests: a name to filter by, for example.
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run the Python tests on every supported version, from Debian, pyenv and conda-forge.
    Pythons,
    /// Run the tests that need a real dtrace: the system's, or the one that TRACER_DTRACE names.
    Dtrace,
    /// Run the stress tests: about ten minutes, and then the daemon's soak.
    Stress {
        /// How long the soak lasts.
        #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
        minutes: u32,
    },
    /// Run the formatter and the linters on all code.
    Lint,
    /// Check that no files import each other in a circle, and that the layers keep their order.
    Imports,
    /// Type-check for macOS, FreeBSD and illumos.
    OtherSystems {
        #[arg(default_values = lint::OTHER_SYSTEMS)]
        targets: Vec<String>,
    },
    /// Install what `lint`, `test`, `scorecard` and `vm` need.
    Fetch,
    /// Build the tests without running them.
    BuildTests,
    /// Rebuild the checked-in eBPF object.
    Ebpf {
        /// Change nothing, and fail if the checked-in object differs.
        #[arg(long)]
        check: bool,
    },
    /// Run the end-to-end tests in QEMU guests.
    Vm(guest::Options),
    /// Build the Debian package and a static binary, in target/package.
    Package,
    /// Build those, and diagnose real services with the static binary, the crates and `cargo install
    /// --git`.
    Installs,
    /// Measure tracer beside its peers.
    Bench(bench::Options),
    /// Score the first answer on programs with a planted cause.
    Scorecard(scorecard::Options),
    /// Plant seven incidents in a real stack, and ask the daemon's history for each cause.
    Drill(drill::Options),
    /// Run the DTraceToolkit and the DTrace book's scripts in guests, and check what they print.
    DScripts(guest::scripts::Options),
    /// Fuzz the readers behind `tracer report`.
    Fuzz(fuzz::Options),
    /// Check `tracer report` against a folder of other tools' traces and their right answers.
    CheckData { folder: std::path::PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test { arguments } => testing::test(&pythons::few()?, &arguments),
        Task::Pythons => testing::test(&pythons::all()?, &["python".into()]),
        Task::Dtrace => testing::test_dtrace(),
        Task::Stress { minutes } => testing::stress(minutes),
        Task::Lint => lint::run(),
        Task::Imports => imports::check(),
        Task::OtherSystems { targets } => lint::other_systems(&targets),
        Task::Fetch => [lint::fetch, testing::fetch, scorecard::fetch, guest::fetch]
            .iter()
            .try_for_each(|fetch| fetch()),
        Task::BuildTests => testing::build(),
        Task::Ebpf { check } => ebpf::build(check),
        Task::Vm(options) => guest::run(&options),
        Task::Package => package::release(),
        Task::Installs => package::release().and_then(|()| installs::check()),
        Task::Bench(options) => bench::run(&options),
        Task::Scorecard(options) => scorecard::run(&options),
        Task::Drill(options) => drill::run(&options),
        Task::DScripts(options) => guest::scripts::score(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::CheckData { folder } => answers::check(&std::path::absolute(folder)?),
    }
}
