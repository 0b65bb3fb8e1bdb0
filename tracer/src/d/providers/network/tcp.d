enum { TH_FIN = 1, TH_SYN = 2, TH_RST = 4, TH_PUSH = 8, TH_ACK = 16, TH_URG = 32, TH_ECE = 64, TH_CWR = 128 };

/* These have Linux's values. */
enum { TCP_STATE_ESTABLISHED = 1, TCP_STATE_SYN_SENT, TCP_STATE_SYN_RECEIVED, TCP_STATE_FIN_WAIT_1,
	TCP_STATE_FIN_WAIT_2, TCP_STATE_TIME_WAIT, TCP_STATE_CLOSED, TCP_STATE_CLOSE_WAIT, TCP_STATE_LAST_ACK,
	TCP_STATE_LISTEN, TCP_STATE_CLOSING };
inline string tcp_state_string[int state] =
	state == TCP_STATE_ESTABLISHED ? "state-established" : state == TCP_STATE_SYN_SENT ? "state-syn-sent" :
	state == TCP_STATE_SYN_RECEIVED ? "state-syn-received" : state == TCP_STATE_FIN_WAIT_1 ? "state-fin-wait-1" :
	state == TCP_STATE_FIN_WAIT_2 ? "state-fin-wait-2" : state == TCP_STATE_TIME_WAIT ? "state-time-wait" :
	state == TCP_STATE_CLOSED ? "state-closed" : state == TCP_STATE_CLOSE_WAIT ? "state-close-wait" :
	state == TCP_STATE_LAST_ACK ? "state-last-ack" : state == TCP_STATE_LISTEN ? "state-listen" :
	state == TCP_STATE_CLOSING ? "state-closing" : "<unknown>";

inline int __old_state = __context(1);
inline int __new_state = __context(2);
inline int __has_new_state = __old_state != __new_state &&
	((struct sock *)__socket)->sk_protocol == IPPROTO_TCP && __socket->skc_net.net->ns.inum == __network;
inline int __changes[int from, int to] = __old_state == from && __new_state == to && __has_new_state;
inline int __is_refused = __changes[TCP_STATE_SYN_SENT, TCP_STATE_CLOSED] && ((struct sock *)__socket)->sk_err == ECONNREFUSED;

/*
 * The socket of a reset, of an answer to a SYN, or of a connection in TIME_WAIT is none with these
 * members, and reading one is a fault.
 */
inline struct tcp_sock *__if_whole[struct sock *socket] = (struct tcp_sock *)(socket &&
	socket->__sk_common.skc_state != TCP_NEW_SYN_RECV && socket->__sk_common.skc_state != TCP_STATE_TIME_WAIT &&
	ntohs(((struct inet_sock *)socket)->inet_sport) == __port[1] ? (uintptr_t)socket : 0UL);
inline struct tcp_sock *__connection = (struct tcp_sock *)(!__has_packet ? __context(0) :
	__is_sent ? (int64_t)__if_whole[__packet->sk] : __unsupported("at receive, a member that needs the socket"));

inline int __tcp_flags = __transport[13];
inline int __asks_to_connect = __carries[IPPROTO_TCP] && (__tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN &&
	__connection->total_retrans == 0;
/* Only the reset of a segment that acknowledges nothing has no number of its own. */
inline int __refuses_connection = __carries[IPPROTO_TCP] && __tcp_flags == (TH_RST | TH_ACK) && __long_at[__transport, 4] == 0;

typedef struct tcpinfo {
	uint16_t tcp_sport, tcp_dport, tcp_window, tcp_checksum, tcp_urgent;
	uint32_t tcp_seq, tcp_ack;
	uint8_t tcp_offset, tcp_flags;
} tcpinfo_t;
translator tcpinfo_t <__traffic_t traffic> {
	tcp_sport = __port[__is_outward];
	tcp_dport = __port[!__is_outward];
	tcp_seq = __long_at[__transport, 4];
	tcp_ack = __long_at[__transport, 8];
	tcp_offset = 4 * (__transport[12] >> 4);
	tcp_flags = __tcp_flags;
	tcp_window = __short_at[__transport, 14];
	tcp_checksum = __short_at[__transport, 16];
	tcp_urgent = __short_at[__transport, 18];
};

typedef struct tcpsinfo {
	uintptr_t tcps_addr;
	uint16_t tcps_lport, tcps_rport;
	string tcps_laddr, tcps_raddr;
	int tcps_state, tcps_snd_ws, tcps_rcv_ws;
	uint32_t tcps_suna, tcps_snxt, tcps_rack, tcps_rnxt, tcps_swnd, tcps_rwnd, tcps_cwnd, tcps_mss;
} tcpsinfo_t;
translator tcpsinfo_t <__traffic_t traffic> {
	tcps_addr = (uintptr_t)__connection;
	tcps_lport = __port[1];
	tcps_rport = __port[0];
	tcps_laddr = __host[1];
	tcps_raddr = __host[0];
	tcps_state = __has_packet ? ((struct sock_common *)__connection)->skc_state : __new_state;
	tcps_suna = __connection->snd_una;
	tcps_snxt = __connection->snd_nxt;
	tcps_rack = __connection->rcv_wup;
	tcps_rnxt = __connection->rcv_nxt;
	tcps_swnd = __connection->snd_wnd;
	tcps_rwnd = __connection->rcv_wnd;
	tcps_snd_ws = __connection->rx_opt.snd_wscale;
	tcps_rcv_ws = __connection->rx_opt.rcv_wscale;
	/* Linux counts it in segments. */
	tcps_cwnd = __connection->snd_cwnd * __connection->mss_cache;
	tcps_mss = __connection->mss_cache;
};

typedef struct tcplsinfo { int tcps_state; } tcplsinfo_t;
translator tcplsinfo_t <__traffic_t traffic> {
	tcps_state = __old_state;
};
