//! Where threads' time goes. An account has it for each thread, with what it waited for and who
//! woke it. Usage has it for each group, at a cost that can stay on for good.

mod account;
mod commands;
mod usage;

pub use self::account::Account;
pub use self::commands::Commands;
pub use self::usage::Usage;
