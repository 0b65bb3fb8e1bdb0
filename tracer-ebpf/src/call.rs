//! System calls: how they are classified and counted.

/// Numbers below this are counted in an array; the rest in a hash map.
pub const DENSE_NUMBERS: usize = 512;

/// The tables in which calls are counted.
pub mod table {
    /// System calls of the kernel's own ABI.
    pub const NATIVE: u16 = 0;
    /// System calls of the 32-bit ABI.
    pub const COMPAT: u16 = 1;
    pub const FUTEX: u16 = 2;
    pub const FCNTL: u16 = 3;
    pub const SOCKET: u16 = 4;
    pub const COUNT: usize = 5;
}

/// How a call moves bytes through a socket, which says where its arguments are.
pub mod transfer {
    pub const NONE: u8 = 0;
    pub const READ: u8 = 1;
    pub const RECV: u8 = 2;
    pub const RECVMSG: u8 = 3;
    pub const RECVMMSG: u8 = 4;
    pub const WRITE: u8 = 5;
    pub const SENDMMSG: u8 = 6;
    pub const SENDFILE: u8 = 7;
    pub const SPLICE: u8 = 8;
    /// One option of `getsockopt` receives by mapping pages.
    pub const GETSOCKOPT: u8 = 9;
    /// Submits requests whose results no system call returns.
    pub const ASYNCHRONOUS: u8 = 10;
    /// `socketcall`: the first argument picks one of the others.
    pub const MULTIPLEXED: u8 = 11;
}

crate::shared! {
    /// What a system call number means. User space fills it in, so the programs know no numbers.
    pub struct CallKind {
        /// The operation table that also counts this call, or 0.
        pub table: u8,
        /// The call's row in the socket table; 0 if an argument gives it.
        pub socket_operation: u8,
        pub transfer: u8,
        /// A [`crate::schedule::subject`].
        pub subject: u8,
    }

    pub struct CallKey {
        pub number: i32,
        pub table: u16,
        /// The latency bucket of returned calls, or [`CallKey::ENTERED`].
        pub bucket: u16,
    }

    pub struct CallTotals {
        pub count: u64,
        pub errors: u64,
        pub total_ns: u64,
    }
}

impl CallKey {
    pub const ENTERED: u16 = u16::MAX;

    /// Returns the key that counts entries into a call, rather than one of its latency buckets.
    pub const fn entered(table: u16, number: i32) -> Self {
        Self { number, table, bucket: Self::ENTERED }
    }
}
