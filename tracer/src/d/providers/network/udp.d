typedef struct udpinfo { uint16_t udp_sport, udp_dport, udp_length, udp_checksum; } udpinfo_t;
translator udpinfo_t <__traffic_t traffic> {
	udp_sport = __short_at[__transport, 0];
	udp_dport = __short_at[__transport, 2];
	udp_length = __short_at[__transport, 4];
	udp_checksum = __short_at[__transport, 6];
};

typedef struct udpsinfo { uint16_t udps_lport, udps_rport; string udps_laddr, udps_raddr; } udpsinfo_t;
translator udpsinfo_t <__traffic_t traffic> {
	udps_lport = __port[1];
	udps_rport = __port[0];
	udps_laddr = __host[1];
	udps_raddr = __host[0];
};
