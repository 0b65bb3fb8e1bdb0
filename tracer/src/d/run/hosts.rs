//! The names of hosts and of ports, for `%I` and `%P`.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use dns_lookup::getnameinfo;

use crate::model::name::printable;

/// With this many hosts known, all are forgotten.
const MAX_HOSTS: usize = 65_536;

/// Remembers each answer, and each failure: records wait while the resolver is asked.
#[derive(Default)]
pub struct Hosts {
    by_address: HashMap<IpAddr, Option<String>>,
    services: HashMap<u16, Option<String>>,
}

impl Hosts {
    /// Returns the name of the host with this address, which is asked of the system's resolver.
    pub fn host_name(&mut self, address: &[u8]) -> Option<String> {
        let address = str::from_utf8(address).ok()?.parse().ok()?;
        if self.by_address.len() >= MAX_HOSTS {
            self.by_address.clear();
        }
        let ask = || {
            let (host, _) = getnameinfo(&SocketAddr::new(address, 0), libc::NI_NUMERICSERV).ok()?;
            Some(printable(host.as_bytes()).into())
        };
        self.by_address.entry(address).or_insert_with(ask).clone()
    }

    /// Returns the name of the service on a TCP port, or its number if it has none.
    pub fn service_name(&mut self, port: u16) -> Option<String> {
        let address = (Ipv4Addr::UNSPECIFIED, port).into();
        let ask = || Some(getnameinfo(&address, libc::NI_NUMERICHOST).ok()?.1);
        self.services.entry(port).or_insert_with(ask).clone()
    }
}

#[test]
fn the_resolver_is_asked_once_for_each_host_until_the_cache_is_full() {
    let mut hosts = Hosts::default();
    let own_name = hosts.host_name(b"127.0.0.1");
    hosts.by_address.insert(Ipv4Addr::LOCALHOST.into(), Some("cached".into()));
    assert_eq!(hosts.host_name(b"127.0.0.1").as_deref(), Some("cached"));
    let others = (0..MAX_HOSTS as u32).map(|bits| (Ipv4Addr::from_bits(bits).into(), None));
    hosts.by_address.extend(others);
    assert_eq!(hosts.host_name(b"127.0.0.1"), own_name);
    assert_eq!(hosts.by_address.len(), 1);
}
