//! The names of hosts and of ports, for `%I` and `%P`.

use std::net::{Ipv4Addr, SocketAddr};

use dns_lookup::getnameinfo;

use crate::model::name::printable;

/// Returns the name of the host with this address, which is asked of the system's resolver.
pub fn host_name(address: &[u8]) -> Option<String> {
    let address = SocketAddr::new(str::from_utf8(address).ok()?.parse().ok()?, 0);
    let (host, _) = getnameinfo(&address, libc::NI_NUMERICSERV).ok()?;
    Some(printable(host.as_bytes()).into())
}

/// Returns the name of the service on a TCP port, or its number if it has none.
pub fn service_name(port: u16) -> Option<String> {
    Some(getnameinfo(&(Ipv4Addr::UNSPECIFIED, port).into(), libc::NI_NUMERICHOST).ok()?.1)
}
