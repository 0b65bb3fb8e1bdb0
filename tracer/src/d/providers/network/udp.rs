//! The `udp` provider: datagrams.

use super::{RECEIVING, SENDING, Site, site};
use crate::d::providers::on_demand::OnDemand;

pub const PROVIDER: OnDemand =
    OnDemand { name: "udp", prelude: "", sites, is_partial: false, takes_pid: false };

fn sites() -> Vec<Site> {
    let on = |name, tracepoint| {
        site("udp", name, tracepoint, "pkt cs ip udps udp").when("__carries[IPPROTO_UDP]")
    };
    vec![on("send", SENDING), on("receive", RECEIVING)]
}
