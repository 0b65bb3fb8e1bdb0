//! What a file descriptor refers to.

use tracer_ebpf::field::Field;

use crate::kernel::{Address, Typed, TypedTask, offset};

// The type bits of `i_mode`.
const TYPE_MASK: u16 = 0o170000;
pub const SOCKET: u16 = 0o140000;
pub const PIPE: u16 = 0o010000;
pub const CHARACTER_DEVICE: u16 = 0o020000;

pub const AF_UNIX: u16 = 1;
pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;

/// Returns the task's table of file descriptors, the kernel's `fdtable`.
#[inline(always)]
pub fn table_of(task: TypedTask) -> Typed {
    task.0.follow(Field::TaskFiles).follow(Field::FilesTable)
}

/// Returns whether the descriptor is an open IPv4 or IPv6 socket.
#[inline(never)]
pub fn is_ip_socket(table: Typed, descriptor: u32) -> bool {
    File::at(table, descriptor).is_ip_socket()
}

/// A kernel `struct file`. It is null for a descriptor that is not open.
#[derive(Clone, Copy)]
pub struct File(pub Address);

impl File {
    /// Looks up a descriptor in a table from `table_of`. The file is null if it is not open.
    #[inline(always)]
    pub fn at(table: Typed, descriptor: u32) -> Self {
        let fits = descriptor < table.read(Field::TableCapacity);
        Self(if fits {
            table.read::<Address>(Field::TableFiles).element(descriptor)
        } else {
            Address(0)
        })
    }

    /// Returns the type bits of the inode's mode, such as `SOCKET` or `PIPE`, or 0 for a null file.
    #[inline(always)]
    pub fn kind(self) -> u16 {
        self.0.follow(Field::FileInode).read::<u16>(Field::InodeMode) & TYPE_MASK
    }

    /// Returns the address of the file's base name.
    #[inline(always)]
    pub fn name(self) -> Address {
        self.0.member(Field::FilePath).follow(Field::PathDentry).follow(Field::DentryName)
    }

    /// Returns the address of the `struct sock`. The file must be a socket.
    #[inline(always)]
    pub fn sock(self) -> Address {
        self.0.follow(Field::FilePrivate).follow(Field::SocketSock)
    }

    #[inline(always)]
    fn is_ip_socket(self) -> bool {
        let [socket, inode] = if offset(Field::FilePrivate) + 8 == offset(Field::FileInode) {
            self.0.read(Field::FilePrivate)
        } else {
            [self.0.follow(Field::FilePrivate), self.0.follow(Field::FileInode)]
        };
        // A socket and its inode are allocated together, which spares other files the last reads.
        socket.member(Field::SocketInode) == inode
            && inode.read::<u16>(Field::InodeMode) & TYPE_MASK == SOCKET
            && matches!(
                socket.follow(Field::SocketSock).read(Field::SockFamily),
                AF_INET | AF_INET6
            )
    }
}
