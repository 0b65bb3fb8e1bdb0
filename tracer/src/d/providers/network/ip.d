/* A probe has a packet or else a socket, and the translators take either from its tracepoint. */
typedef struct __traffic *__traffic_t;
enum { IPPROTO_ICMP = 1, IPPROTO_IGMP, IPPROTO_TCP = 6, IPPROTO_UDP = 17, IPPROTO_ICMPV6 = 58, IPPROTO_SCTP = 132 };

inline int __has_packet = !__is_at("inet_sock_set_state");
inline int __is_sent = __is_at("net_dev_queue");
inline struct sk_buff *__packet =
	(struct sk_buff *)(__has_packet ? __context(0) : __unsupported("at this probe, a member that needs a packet"));
inline struct sock_common *__socket = (struct sock_common *)__context(0);

/* One that is received has yet to have its headers marked. */
inline uint8_t *__ip = (uint8_t *)(__is_sent ? __packet->head + __packet->network_header : __packet->data);
inline uint16_t __short_at[uint8_t *header, int offset] = ntohs(*(uint16_t *)(header + offset));
inline uint32_t __long_at[uint8_t *header, int offset] = ntohl(*(uint32_t *)(header + offset));

/* Linux 6.1 has these flags in an enum of 64 bits, whose constants a script cannot name. */
inline int __BRIDGE_PORT = 1 << 9;
inline int __TEAM_PORT = 1 << 13;

/* A bridge, a bond and a VLAN each pass a packet through a second device. */
inline int __is_passed_on[struct net_device *device] = device->priv_flags & __BRIDGE_PORT ||
	__is_sent && (device->flags & IFF_SLAVE || device->priv_flags & __TEAM_PORT ||
	(__has("sk_buff.vlan_all") ? __packet->vlan_all : __packet->vlan_present));
inline int __is_ip = (ntohs(__packet->protocol) == 0x800 || ntohs(__packet->protocol) == 0x86dd) &&
	__packet->dev->nd_net.net->ns.inum == __network && !__is_passed_on[__packet->dev];

/* An IPv6 socket can have an IPv4 peer. */
inline int __maps_ipv4[uint32_t *words] = !words[0] && !words[1] && words[2] == htonl(0xffff);
inline int __is_ipv4 = __has_packet ? __ip[0] >> 4 == 4 :
	__socket->skc_family == AF_INET || __maps_ipv4[(uint32_t *)&__socket->skc_v6_daddr];
inline int __protocol = __ip[__is_ipv4 ? 9 : 6];
inline int __header_bytes = __is_ipv4 ? 4 * (__ip[0] & 15) : 40;
inline uint8_t *__transport = __ip + __header_bytes;
/* Only the first fragment has the header. A packet that is forwarded has come in on some device. */
inline int __carries[int protocol] = __is_ip && __protocol == protocol &&
	!(__is_ipv4 && __short_at[__ip, 6] & 0x1fff) && !(__is_sent && __packet->skb_iif);

/* Whether the packet, or the one that the probe has on illumos, is from this end. */
inline int __is_outward = __has_packet ? __is_sent : !__is_named("accept-established") && !__is_named("connect-refused");
inline uint32_t *__address_in_packet[int is_source] = (uint32_t *)(__ip + (__is_ipv4 ? 16 - 4 * is_source : 24 - 16 * is_source));
inline uint32_t *__address_in_socket[int is_local] = __is_ipv4 ?
	(uint32_t *)(is_local ? &__socket->skc_rcv_saddr : &__socket->skc_daddr) :
	(uint32_t *)(is_local ? &__socket->skc_v6_rcv_saddr : &__socket->skc_v6_daddr);
inline uint32_t *__end[int is_local] = __has_packet ? __address_in_packet[is_local == __is_outward] : __address_in_socket[is_local];
inline string __address_text[uint32_t *words] = __is_ipv4 ? inet_ntoa(words) : inet_ntop(AF_INET6, words);
inline string __host[int is_local] = __address_text[__end[is_local]];
/* A socket that closes gives up `skc_num` before its probe. */
inline uint16_t __port[int is_local] = __has_packet ? __short_at[__transport, is_local == __is_outward ? 0 : 2] :
	ntohs(is_local ? ((struct inet_sock *)__socket)->inet_sport : __socket->skc_dport);

inline uint32_t __folded[uint32_t *words] = __is_ipv4 ? words[0] : ((words[0] * 31 + words[1]) * 31 + words[2]) * 31 + words[3];
inline string __protocol_name[int number] = number == IPPROTO_TCP ? "TCP" : number == IPPROTO_UDP ? "UDP" :
	number == IPPROTO_ICMP ? "ICMP" : number == IPPROTO_ICMPV6 ? "ICMPV6" : number == IPPROTO_IGMP ? "IGMP" :
	number == IPPROTO_SCTP ? "SCTP" : lltostr(number);

typedef struct pktinfo { uintptr_t pkt_addr; } pktinfo_t;
translator pktinfo_t <__traffic_t traffic> {
	pkt_addr = (uintptr_t)__packet;
};

/* A packet that is received has no socket yet, so a connection is known by its ends. */
typedef struct csinfo { uint64_t cs_cid; } csinfo_t;
translator csinfo_t <__traffic_t traffic> {
	cs_cid = (uint64_t)__port[1] << 48 | (uint64_t)__port[0] << 32 | (__folded[__end[1]] * 0x9e3779b1 ^ __folded[__end[0]]);
};

/* A segment that the device is to cut up can be too long for its header's field, which is then 0. */
inline uint32_t __payload_bytes[int stated] = !stated ? __packet->len - (__transport - __packet->data) :
	__is_ipv4 ? stated - __header_bytes : stated;
typedef struct ipinfo { uint8_t ip_ver; uint32_t ip_plength; string ip_saddr, ip_daddr; } ipinfo_t;
translator ipinfo_t <__traffic_t traffic> {
	ip_ver = __is_ipv4 ? 4 : 6;
	ip_plength = __payload_bytes[__short_at[__ip, __is_ipv4 ? 2 : 4]];
	ip_saddr = __host[__is_outward];
	ip_daddr = __host[!__is_outward];
};

typedef struct ifinfo { string if_name; int8_t if_local; uintptr_t if_addr; } ifinfo_t;
translator ifinfo_t <__traffic_t traffic> {
	if_name = __packet->dev->name;
	if_local = (__packet->dev->flags & IFF_LOOPBACK) != 0;
	if_addr = (uintptr_t)__packet->dev;
};

/* For a packet of the other version, a member of these two is a fault. */
inline uint8_t *__ipv4_header = __is_ipv4 ? __ip : (uint8_t *)0;
typedef struct ipv4info {
	uint8_t ipv4_ver, ipv4_ihl, ipv4_tos, ipv4_flags, ipv4_ttl, ipv4_protocol;
	uint16_t ipv4_length, ipv4_ident, ipv4_offset, ipv4_checksum;
	ipaddr_t ipv4_src, ipv4_dst;
	string ipv4_protostr, ipv4_saddr, ipv4_daddr;
} ipv4info_t;
translator ipv4info_t <__traffic_t traffic> {
	ipv4_ver = __ipv4_header[0] >> 4;
	ipv4_ihl = 4 * (__ipv4_header[0] & 15);
	ipv4_tos = __ipv4_header[1];
	ipv4_length = __short_at[__ipv4_header, 2];
	ipv4_ident = __short_at[__ipv4_header, 4];
	ipv4_flags = __ipv4_header[6] >> 4 & 14;
	ipv4_offset = __short_at[__ipv4_header, 6] & 0x1fff;
	ipv4_ttl = __ipv4_header[8];
	ipv4_protocol = __ipv4_header[9];
	ipv4_protostr = __protocol_name[__ipv4_header[9]];
	ipv4_checksum = __short_at[__ipv4_header, 10];
	ipv4_src = *(ipaddr_t *)(__ipv4_header + 12);
	ipv4_dst = *(ipaddr_t *)(__ipv4_header + 16);
	ipv4_saddr = inet_ntoa(__ipv4_header + 12);
	ipv4_daddr = inet_ntoa(__ipv4_header + 16);
};

inline uint8_t *__ipv6_header = __is_ipv4 ? (uint8_t *)0 : __ip;
typedef struct ipv6info {
	uint8_t ipv6_ver, ipv6_tclass, ipv6_nexthdr, ipv6_hlim;
	uint16_t ipv6_plen;
	uint32_t ipv6_flow;
	string ipv6_nextstr, ipv6_saddr, ipv6_daddr;
} ipv6info_t;
translator ipv6info_t <__traffic_t traffic> {
	ipv6_ver = __ipv6_header[0] >> 4;
	ipv6_tclass = __short_at[__ipv6_header, 0] >> 4;
	ipv6_flow = __long_at[__ipv6_header, 0] & 0xfffff;
	ipv6_plen = __short_at[__ipv6_header, 4];
	ipv6_nexthdr = __ipv6_header[6];
	ipv6_nextstr = __protocol_name[__ipv6_header[6]];
	ipv6_hlim = __ipv6_header[7];
	ipv6_saddr = inet_ntop(AF_INET6, __ipv6_header + 8);
	ipv6_daddr = inet_ntop(AF_INET6, __ipv6_header + 24);
};
