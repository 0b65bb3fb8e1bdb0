//! The `ip`, `tcp` and `udp` providers, for tracer's own network namespace.
//!
//! Linux has no tracepoint at which IP or UDP sends or receives, so packets are taken at the devices.

pub mod ip;
pub mod tcp;
pub mod udp;

use super::{Part, Site, Wording};

/// Scripts from before these providers declare some of these names themselves, so only those that
/// [have the providers](is_named) get them.
pub const PRELUDE: &str =
    concat!(include_str!("ip.d"), include_str!("tcp.d"), include_str!("udp.d"));

const SENDING: &str = "net_dev_queue";
const RECEIVING: &str = "netif_receive_skb";

/// Tells whether a description can match one of these providers.
pub fn is_named(clauses: &[Wording]) -> bool {
    let mut sites = [ip::PROVIDER, tcp::PROVIDER, udp::PROVIDER]
        .into_iter()
        .flat_map(|provider| (provider.sites)());
    let descriptions = || clauses.iter().flat_map(|clause| &clause.descriptions);
    sites.any(|site| {
        descriptions().any(|description| {
            description.matches(Part::Provider, &site.provider)
                && description.matches(Part::Name, &site.name)
        })
    })
}

/// Returns a site whose arguments are translations, to the types that `arguments` lists, of what its
/// tracepoint has. `-` stands for an argument that other systems leave empty there.
fn site(provider: &str, name: &str, tracepoint: &'static str, arguments: &str) -> Site {
    let translation = |of| match of {
        "-" => "(void *)0".into(),
        _ => format!("xlate<{of}info_t *>((struct __traffic *)__context(0))"),
    };
    let arguments = arguments.split(' ').map(translation).collect();
    Site { arguments, ..Site::portable(provider, name, tracepoint, &[]) }
}
