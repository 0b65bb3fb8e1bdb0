//! Where the daemon listens.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listen {
    Address(SocketAddr),
    /// This port on every interface, by IPv4 and IPv6.
    Everywhere(u16),
}

impl Listen {
    /// Reads `127.0.0.1:9977`, `[::1]:9977`, `localhost:9977`, or `:9977` as Prometheus does.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim().to_ascii_lowercase();
        let listen = match text.split_once(':') {
            Some(("" | "*", port)) => port.parse().map(Self::Everywhere).ok(),
            Some(("localhost", port)) => port.parse().map(Self::loopback).ok(),
            _ => text.parse().map(Self::Address).ok(),
        };
        listen.ok_or(
            "expected an IP address and a port, as in 127.0.0.1:9977 or [::1]:9977, \
             or :9977 for every interface",
        )
    }

    /// Gives the address at which only this machine reaches `port`.
    pub fn loopback(port: u16) -> Self {
        Self::Address((Ipv4Addr::LOCALHOST, port).into())
    }

    /// Opens a listener that does not block.
    pub fn bind(self) -> io::Result<TcpListener> {
        let listener = match self {
            Self::Address(address) => TcpListener::bind(address)?,
            Self::Everywhere(port) => match Socket::new(Domain::IPV6, Type::STREAM, None) {
                Ok(socket) => {
                    // Systems differ in whether such a socket takes IPv4 unasked.
                    socket.set_only_v6(false)?;
                    socket.set_reuse_address(true)?;
                    socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)).into())?;
                    socket.listen(BACKLOG)?;
                    socket.into()
                }
                // The kernel has no IPv6.
                Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?,
            },
        };
        listener.set_nonblocking(true)?;
        Ok(listener)
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(formatter),
            Self::Everywhere(port) => write!(formatter, ":{port} (every interface)"),
        }
    }
}
