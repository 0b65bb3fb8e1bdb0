//! The `tcp` provider: segments, and the lives of connections.

use super::{RECEIVING, SENDING, Site, site};
use crate::d::providers::on_demand::OnDemand;

pub const PROVIDER: OnDemand =
    OnDemand { name: "tcp", prelude: "", sites, is_partial: false, takes_pid: false };

const ARGUMENTS: &str = "pkt cs ip tcps tcp";
const CHANGING: &str = "inet_sock_set_state";

fn sites() -> Vec<Site> {
    let on = |name, tracepoint, condition| site("tcp", name, tracepoint, ARGUMENTS).when(condition);
    vec![
        on("connect-request", SENDING, "__asks_to_connect").first(),
        on("accept-refused", SENDING, "__refuses_connection").first(),
        on("send", SENDING, "__carries[IPPROTO_TCP]"),
        on("receive", RECEIVING, "__carries[IPPROTO_TCP]"),
        on("connect-established", CHANGING, "__changes[TCP_STATE_SYN_SENT, TCP_STATE_ESTABLISHED]"),
        on(
            "accept-established",
            CHANGING,
            "__changes[TCP_STATE_SYN_RECEIVED, TCP_STATE_ESTABLISHED]",
        ),
        on("connect-refused", CHANGING, "__is_refused"),
        site("tcp", "state-change", CHANGING, "- cs - tcps - tcpls").when("__has_new_state"),
    ]
}
