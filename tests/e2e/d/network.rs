//! The `ip`, `tcp` and `udp` providers, in a network namespace that has only the test's packets.

use super::*;

const LOOPBACK_UP: &str = "
import fcntl, os, socket, struct
fcntl.ioctl(socket.socket(socket.AF_INET, socket.SOCK_DGRAM), 0x8914, struct.pack('16sH14x', b'lo', 0x9))
";

#[track_caller]
fn printed_of_traffic(program: &str, script: &str) -> String {
    printed_of_python(
        &Folder::new(),
        "/usr/bin/unshare --net",
        &format!("{LOOPBACK_UP}{program}"),
        script,
    )
}

#[test]
fn a_connection_is_seen_from_its_request_to_its_end() {
    needs_root!();
    let script = r#"tcp:::connect-request { asked[args[1]->cs_cid] = 1; }
        tcp:::connect-request, tcp:::connect-established, tcp:::accept-established {
            printf("%s %s>%s:%d %d\n", probename, args[2]->ip_saddr, args[2]->ip_daddr, args[4]->tcp_dport, asked[args[1]->cs_cid]); }
        tcp:::accept-refused, tcp:::connect-refused { printf("%s %d %d\n", probename, args[4]->tcp_sport, asked[args[1]->cs_cid]); }
        tcp:::state-change /args[3]->tcps_lport == 80 && args[3]->tcps_state == TCP_STATE_CLOSE_WAIT/ {
            printf("%s>%s\n", tcp_state_string[args[5]->tcps_state], tcp_state_string[args[3]->tcps_state]); }
        tcp:::send, tcp:::receive /args[2]->ip_plength > args[4]->tcp_offset/ {
            @bytes[probename, args[4]->tcp_dport == 80, asked[args[1]->cs_cid]] = sum(args[2]->ip_plength - args[4]->tcp_offset); }
        tcp:::send /args[4]->tcp_flags & TH_FIN/ { @right = min(args[3]->tcps_rnxt == args[4]->tcp_ack); }
        END { setopt("aggsortkey"); printa("%s,%d,%d=%@d\n", @bytes); printa("%@d", @right); }"#;
    for (family, server, client) in
        [("AF_INET", "127.0.0.2", "127.0.0.1"), ("AF_INET6", "::1", "::1")]
    {
        let program = format!(
            "
listener = socket.create_server(('{server}', 80), family=socket.{family})
client = socket.socket(socket.{family}); client.connect(('{server}', 80))
server = listener.accept()[0]
client.sendall(bytes(1000)); server.recv(1000); server.sendall(bytes(30)); client.recv(30)
client.close(); server.recv(1); server.close()
socket.socket(socket.{family}).connect_ex(('{server}', 81))"
        );
        let expected = format!(
            "connect-request {client}>{server}:80 1 connect-established {client}>{server}:80 1 \
             accept-established {client}>{server}:80 0 state-established>state-close-wait \
             connect-request {client}>{server}:81 1 accept-refused 81 0 connect-refused 81 1 \
             receive,0,1=30 receive,1,0=1000 send,0,0=30 send,1,1=1000 1"
        );
        assert_eq!(printed_of_traffic(&program, script), expected);
    }
}

#[test]
fn a_datagram_is_a_packet_that_is_sent_and_received() {
    needs_root!();
    let program = "
for family, address in (socket.AF_INET, '127.0.0.9'), (socket.AF_INET6, '::1'):
    own = socket.socket(family, socket.SOCK_DGRAM); own.bind((address, 53))
    own.sendto(bytes(100), (address, 53)); own.recv(100)";
    let script = r#"ip:::send, ip:::receive { printf("%s %s %s %s %d\n", probename, args[3]->if_name, args[2]->ip_daddr,
            args[2]->ip_ver == 4 ? args[4]->ipv4_protostr : args[5]->ipv6_nextstr, args[2]->ip_plength); }
        udp::: { @[args[3]->udps_lport, args[4]->udp_length] = count(); }"#;
    assert_eq!(
        printed_of_traffic(program, script),
        "send lo 127.0.0.9 UDP 108 receive lo 127.0.0.9 UDP 108 send lo ::1 UDP 108 receive lo ::1 UDP 108 53 108 4"
    );
}
