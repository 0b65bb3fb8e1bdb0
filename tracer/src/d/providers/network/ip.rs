//! The `ip` provider: packets of IPv4 and IPv6.

use super::{RECEIVING, SENDING, Site, site};
use crate::d::providers::on_demand::OnDemand;

pub const PROVIDER: OnDemand =
    OnDemand { name: "ip", prelude: "", sites, is_partial: false, takes_pid: false };

fn sites() -> Vec<Site> {
    let on =
        |name, tracepoint| site("ip", name, tracepoint, "pkt cs ip if ipv4 ipv6").when("__is_ip");
    vec![on("send", SENDING), on("receive", RECEIVING)]
}
