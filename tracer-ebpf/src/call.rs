//! System calls: how they are classified and counted.

/// Every call that a kernel knows has a number below this.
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
        /// A [`table`].
        pub table: u16,
        pub padding: u16,
    }
}

/// The detail of a call's counter. Its low bits are the call's [`table`].
pub mod detail {
    pub const TABLE_MASK: u16 = 7;
    /// It counts returns, and not entries.
    pub const RETURNED: u16 = 1 << 3;
    pub const FAILED: u16 = 1 << 4;
    /// The latency bucket of the returns is above the flags.
    pub const BUCKET_SHIFT: u16 = 5;
}
