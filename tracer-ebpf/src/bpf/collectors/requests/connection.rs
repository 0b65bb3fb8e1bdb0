//! What a socket is, and what is remembered of it from one transfer to the next.
//!
//! That is kept in a cache, in which a socket simply takes the slot of its inode's number. So no
//! hook is needed on closing, and no number of connections can fill it.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::requests::{Socket, TURN_BYTES, UnixName, family, tag};
use zerocopy::{FromBytes, IntoBytes};

use super::ring;
use crate::files::{AF_INET, AF_INET6, AF_UNIX};
use crate::kernel::{Address, Member, Pointer};
use crate::switch::settings;
use crate::sys::{self, entry, setting, zeroed};

const SOCK_STREAM: u16 = 1;
/// The size of `sun_family`, which comes before a Unix socket's path.
const FAMILY_BYTES: u32 = 2;

settings! {
    /// One less than the slots of the cache, which are a power of two.
    CONNECTION_MASK: u32;
    SOCK_TYPE: Member;
    SOCK_OWN_ADDRESS: Member;
    SOCK_OWN_ADDRESS6: Member;
    UNIX_PEER: Member;
    UNIX_ADDRESS: Member;
    UNIX_ADDRESS_USERS: Member;
    UNIX_ADDRESS_LENGTH: Member;
    UNIX_ADDRESS_NAME: Member;
}

#[btf_map]
static CONNECTIONS: Array<Connection, 1> = Array::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Connection {
    pub socket: Socket,
    pub last_read: u64,
    pub last_write: u64,
    /// One that has been seen to refer to it, or `u32::MAX`.
    pub descriptor: u32,
    /// How much more of the current turn is to be copied.
    pub budget: u32,
    pub was_write: u8,
    /// Its last transfer found the ring full.
    pub has_loss: u8,
    /// Nothing has been asked or sent of it yet.
    pub is_new: u8,
    padding: [u8; 5],
}

/// A kernel `struct sock`. What every transfer of the machine needs of it is read through either kind
/// of pointer, as the direct loads of a typed one cost a tenth of a helper's.
#[derive(Clone, Copy)]
pub struct Sock<P = Address>(pub P);

impl<P: Pointer> Sock<P> {
    /// Returns the same socket, for the reads that need a helper.
    #[inline(always)]
    pub fn untyped(self) -> Sock {
        Sock(self.0.address())
    }

    /// Returns its `struct file`, which the kernel's own sockets lack.
    #[inline(always)]
    pub fn file(self) -> P {
        self.0.follow(Field::SockSocket).follow(Field::SocketFile)
    }

    /// Returns the number of its inode, or 0 if it has no file.
    #[inline(always)]
    pub fn inode(self) -> u32 {
        self.file().follow(Field::FileInode).read::<u64>(Field::InodeNumber) as u32
    }

    /// Returns its address family, such as `AF_INET`.
    #[inline(always)]
    pub fn family(self) -> u16 {
        self.0.read(Field::SockFamily)
    }

    /// Returns the half of a [`Socket::link`] that is cheap to find, for the end that `is_server`
    /// says: a TCP connection's ports, or the address of a Unix client's `sock`.
    #[inline(always)]
    pub fn short_link(self, family: u16, is_server: bool) -> u32 {
        if family == AF_UNIX {
            let sock = self.untyped();
            return (if is_server { sock.unix_peer().0.0 } else { sock.number() } >> 6) as u32;
        }
        let own = self.0.read::<u16>(Field::SockOwnPort).into();
        let peer = u16::from_be(self.0.read(Field::SockPeerPort)).into();
        let [client, server]: [u32; 2] = if is_server { [peer, own] } else { [own, peer] };
        client << 16 | server
    }

    /// Returns what is remembered of it, unless it carries no requests.
    #[inline(always)]
    pub fn connection(self) -> Option<&'static mut Connection> {
        let inode = self.inode();
        if inode == 0 {
            return None;
        }
        let connection = entry(CONNECTIONS.get_ptr_mut(inode & setting(&CONNECTION_MASK)))?;
        if connection.socket.inode != inode {
            self.untyped().describe(connection, inode);
        }
        (connection.socket.family != family::IGNORED).then_some(connection)
    }
}

impl Sock {
    #[inline(always)]
    fn unix_peer(self) -> Self {
        Self(self.0.read_member(&UNIX_PEER))
    }

    /// Returns its own address as a plain number, which the verifier allows arithmetic on.
    #[inline(always)]
    pub fn number(self) -> u64 {
        sys::address_of(self.0.0 as _)
    }

    /// Returns the whole link. The other half is made of the hosts' addresses, or is the inode of a
    /// Unix client.
    #[inline(never)]
    pub fn link(self, family: u16, is_server: bool) -> u64 {
        let rest = match family {
            AF_UNIX if is_server => self.unix_peer().inode(),
            AF_UNIX => self.inode(),
            AF_INET => self.0.read::<u32>(Field::SockPeer).wrapping_add(self.own_address()),
            // An IPv4 address that is mapped to IPv6 is its last word.
            _ => {
                let [.., peer]: [u32; 4] = self.0.read(Field::SockPeer6);
                let [.., own]: [u32; 4] = self.0.read_member(&SOCK_OWN_ADDRESS6);
                peer.wrapping_add(own)
            }
        };
        u64::from(rest) << 32 | u64::from(self.short_link(family, is_server))
    }

    #[inline(always)]
    fn own_address(self) -> u32 {
        self.0.read_member(&SOCK_OWN_ADDRESS)
    }

    #[inline(never)]
    fn describe(self, connection: &mut Connection, inode: u32) {
        *connection =
            Connection { descriptor: u32::MAX, budget: TURN_BYTES, is_new: 1, ..zeroed() };
        let socket = &mut connection.socket;
        let family = self.family();
        if self.0.read_member::<u16>(&SOCK_TYPE) == SOCK_STREAM {
            match family {
                AF_INET | AF_INET6 => self.describe_tcp(family, socket),
                AF_UNIX => self.describe_unix(socket),
                _ => {}
            }
        }
        socket.link = self.link(family, socket.is_server != 0);
        socket.inode = inode;
    }

    #[inline(always)]
    fn describe_tcp(self, family: u16, socket: &mut Socket) {
        // An accepted socket inherits its listener's backlog.
        let is_server = self.0.read::<u32>(Field::SockBacklog) != 0;
        socket.family = family::TCP;
        socket.is_server = is_server.into();
        socket.server_port = self.short_link(family, is_server) as u16;
        socket.address = if family == AF_INET {
            let address = u64::from(u32::from_be(self.0.read(Field::SockPeer)));
            [0, (0xffff << 32 | address).to_be()]
        } else {
            self.0.read(Field::SockPeer6)
        };
    }

    #[inline(never)]
    fn describe_unix(self, socket: &mut Socket) {
        let own: Address = self.0.read_member(&UNIX_ADDRESS);
        let peers: Address = self.unix_peer().0.read_member(&UNIX_ADDRESS);
        // An accepted socket shares its listener's address. Few clients have one at all.
        let is_server =
            own.0 != 0 && (peers.0 == 0 || own.read_member::<u32>(&UNIX_ADDRESS_USERS) > 1);
        let address = if is_server { own } else { peers };
        if address.0 == 0 {
            return;
        }
        socket.family = family::UNIX;
        socket.is_server = is_server.into();
        socket.address[0] = address.0;
        let bytes = address.read_member::<u32>(&UNIX_ADDRESS_LENGTH).wrapping_sub(FAMILY_BYTES);
        let mut name = UnixName { tag: tag::UNIX_NAME, bytes, id: address.0, ..zeroed() };
        let path = address.of_member(&UNIX_ADDRESS_NAME).0 + u64::from(FAMILY_BYTES);
        sys::read_kernel_start(&mut name.path, bytes, path);
        ring::send(&name, size_of_val(&name));
    }
}
