//! Calls, the tables in which they are counted, and their names on Linux.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallTable {
    Syscall,
    Futex,
    Fcntl,
    Socketcall,
    // The rest come only from other tools' files.
    Flush,
    InstructionsPerBranch,
    Buffered,
    Events,
}

/// How a system call counts in the futex, fcntl or socketcall table.
#[derive(Clone, Copy)]
pub enum Operation {
    Futex,
    Fcntl,
    Multiplexed,
    Socket(i64),
}

impl Operation {
    /// `FUTEX_PRIVATE_FLAG` and `FUTEX_CLOCK_REALTIME`.
    const FUTEX_FLAGS: i32 = 128 | 256;

    /// Returns how the named system call counts, or `None` if it is in none of these tables.
    pub fn of(syscall: &str) -> Option<Self> {
        match base_name(syscall) {
            "futex" => Some(Self::Futex),
            "fcntl" => Some(Self::Fcntl),
            "socketcall" => Some(Self::Multiplexed),
            name => (CallTable::Socketcall.operations()).find_map(|(number, known)| {
                known.eq_ignore_ascii_case(name).then_some(Self::Socket(number))
            }),
        }
    }

    /// Returns the table and the row's number for a call with these first two arguments.
    pub fn row(self, [first, second]: [i32; 2]) -> (CallTable, i64) {
        match self {
            Self::Futex => (CallTable::Futex, (second & !Self::FUTEX_FLAGS).into()),
            Self::Fcntl => (CallTable::Fcntl, second.into()),
            Self::Multiplexed => (CallTable::Socketcall, first.into()),
            Self::Socket(number) => (CallTable::Socketcall, number),
        }
    }
}

/// Returns a system call's name without the suffix of a 32-bit ABI's wider variant, which is
/// `_time64` or `64`.
pub fn base_name(syscall: &str) -> &str {
    syscall.strip_suffix("_time64").or_else(|| syscall.strip_suffix("64")).unwrap_or(syscall)
}

/// One row of one table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Call {
    pub table: CallTable,
    pub name: String,
    pub number: i64,
    /// Only system calls have one: operations are numbered alike in all ABIs.
    pub abi: Option<Abi>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Abi {
    X86_64,
    I386,
    Aarch64,
    Arm,
}

impl Abi {
    /// Returns the name that reports show for the ABI.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::I386 => "i386",
            Self::Aarch64 => "aarch64",
            Self::Arm => "arm",
        }
    }

    /// Returns whether the ABI is that of 32-bit x86 or 32-bit Arm.
    pub fn is_32_bit(self) -> bool {
        matches!(self, Self::I386 | Self::Arm)
    }

    /// Returns the name of a Linux system call, or `None` if this ABI has no such number.
    pub fn syscall_name(self, number: i64) -> Option<&'static str> {
        let number = usize::try_from(number).ok()?;
        let name = match self {
            Self::X86_64 => syscalls::x86_64::Sysno::new(number)?.name(),
            Self::I386 => syscalls::x86::Sysno::new(number)?.name(),
            Self::Aarch64 => match syscalls::aarch64::Sysno::new(number)? {
                // The kernel's own name for it, and strace's.
                syscalls::aarch64::Sysno::fstatat => "newfstatat",
                call => call.name(),
            },
            Self::Arm => syscalls::arm::Sysno::new(number)?.name(),
        };
        // `break` is a keyword, which the table spells as a raw identifier.
        Some(name.trim_start_matches("r#"))
    }

    /// Returns the number of a Linux system call in this ABI. Only those below 1024 are found.
    pub fn syscall_number(self, name: &str) -> Option<i64> {
        (0..1024).find(|number| self.syscall_name(*number) == Some(name))
    }
}

impl Call {
    pub const UNKNOWN: &str = "???";
    /// For a call of which an input gives only the name.
    pub const NO_NUMBER: i64 = -1;
    /// Makes a row of the system call table, named [`Self::UNKNOWN`] if the number is not known.
    pub fn syscall(abi: Abi, number: i64) -> Self {
        let name = abi.syscall_name(number).unwrap_or(Self::UNKNOWN).into();
        Self { table: CallTable::Syscall, name, number, abi: Some(abi) }
    }

    /// Makes a row of the futex, fcntl or socketcall table, named [`Self::UNKNOWN`] if the number
    /// is not known.
    pub fn operation(table: CallTable, number: i64) -> Self {
        let found = table.operations().find(|&(known, _)| known == number);
        let name =
            found.map_or(Self::UNKNOWN.into(), |(_, name)| format!("{}{name}", table.prefix()));
        Self { table, name, number, abi: None }
    }
}

impl CallTable {
    pub const ALL: [Self; 8] = [
        Self::Syscall,
        Self::Futex,
        Self::Fcntl,
        Self::Socketcall,
        Self::Flush,
        Self::InstructionsPerBranch,
        Self::Buffered,
        Self::Events,
    ];

    /// Returns the tables whose collectors are wanted.
    pub fn wanted(needs: &super::plan::Needs) -> std::collections::BTreeSet<Self> {
        Self::ALL.into_iter().filter(|table| needs.has(table.name())).collect()
    }

    /// Returns the name of the table, which is also that of its collector.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Syscall => "syscall",
            Self::Futex => "futex",
            Self::Fcntl => "fcntl",
            Self::Socketcall => "socketcall",
            Self::Flush => "flush",
            Self::InstructionsPerBranch => "insns/rcb",
            Self::Buffered => "buffered",
            Self::Events => "events",
        }
    }

    /// Returns whether reports show a number beside the name of each row.
    pub fn has_numbers(self) -> bool {
        !matches!(self, Self::Buffered | Self::Events)
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Futex => "FUTEX_",
            Self::Fcntl => "F_",
            Self::Socketcall => "SYS_",
            _ => "",
        }
    }

    /// Returns the numbers and names, without the prefix, that `linux/futex.h`, `fcntl.h` or
    /// `net.h` defines for this table. The other tables have none.
    pub fn operations(self) -> impl Iterator<Item = (i64, &'static str)> {
        let runs: &[(i64, &str)] = match self {
            Self::Futex => &[(
                0,
                "WAIT WAKE FD REQUEUE CMP_REQUEUE WAKE_OP LOCK_PI UNLOCK_PI TRYLOCK_PI \
                 WAIT_BITSET WAKE_BITSET WAIT_REQUEUE_PI CMP_REQUEUE_PI LOCK_PI2",
            )],
            Self::Fcntl => &[
                (
                    0,
                    "DUPFD GETFD SETFD GETFL SETFL GETLK SETLK SETLKW SETOWN GETOWN SETSIG GETSIG \
                     GETLK64 SETLK64 SETLKW64 SETOWN_EX GETOWN_EX GETOWNER_UIDS",
                ),
                (36, "OFD_GETLK OFD_SETLK OFD_SETLKW"),
                (
                    1024,
                    "SETLEASE GETLEASE NOTIFY DUPFD_QUERY CREATED_QUERY CANCELLK DUPFD_CLOEXEC \
                     SETPIPE_SZ GETPIPE_SZ ADD_SEALS GET_SEALS GET_RW_HINT SET_RW_HINT \
                     GET_FILE_RW_HINT SET_FILE_RW_HINT",
                ),
            ],
            Self::Socketcall => &[(
                1,
                "SOCKET BIND CONNECT LISTEN ACCEPT GETSOCKNAME GETPEERNAME SOCKETPAIR SEND RECV \
                 SENDTO RECVFROM SHUTDOWN SETSOCKOPT GETSOCKOPT SENDMSG RECVMSG ACCEPT4 RECVMMSG \
                 SENDMMSG",
            )],
            _ => &[],
        };
        runs.iter().flat_map(|&(first, names)| (first..).zip(names.split(' ')))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_named_by_its_abi() {
        assert_eq!(Call::syscall(Abi::X86_64, 20).name, "writev");
        assert_eq!(Call::syscall(Abi::I386, 20).name, "getpid");
        assert_eq!(Call::syscall(Abi::I386, 17).name, "break");
        assert_eq!(Call::syscall(Abi::X86_64, -1).name, "???");
        assert_eq!(Call::syscall(Abi::X86_64, 100_000).name, "???");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn operations_have_the_numbers_of_the_system_headers() {
        let name = |table, number: i32| Call::operation(table, number.into()).name;
        assert_eq!(name(CallTable::Futex, libc::FUTEX_LOCK_PI2), "FUTEX_LOCK_PI2");
        assert_eq!(name(CallTable::Fcntl, libc::F_OFD_SETLKW), "F_OFD_SETLKW");
        assert_eq!(name(CallTable::Fcntl, libc::F_DUPFD_CLOEXEC), "F_DUPFD_CLOEXEC");
        assert_eq!(name(CallTable::Fcntl, libc::F_GET_SEALS), "F_GET_SEALS");
        assert_eq!(name(CallTable::Socketcall, 20), "SYS_SENDMMSG");
    }
}
