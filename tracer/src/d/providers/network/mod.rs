//! The `ip`, `tcp` and `udp` providers, for tracer's own network namespace.
//!
//! Linux has no tracepoint at which IP or UDP sends or receives, so packets are taken at the devices.

pub mod ip;
pub mod tcp;
pub mod udp;

use super::Site;

const SENDING: &str = "net_dev_queue";
const RECEIVING: &str = "netif_receive_skb";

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
