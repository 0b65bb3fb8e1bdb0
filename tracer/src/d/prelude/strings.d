/* Strings and numbers. */

/* A string that is being written, and where. */
static char __text[2048];
static int __at;
inline int __put[char letter] = __at < 1023 && (__text[__at++] = letter, 1);
inline string __written = (__text[__at] = 0, stringof(&__text[0]));

inline string __part[string text, int64_t start, int64_t length] =
	length > 0 ? __string(__address(text) + start, length + 1, 0) : "";
inline string __clamped[string text, int64_t start, int64_t end] = start >= (int)strlen(text) ? "" :
	__part[text, start < 0 ? 0 : start, end - (start < 0 ? 0 : start)];
inline string __from[string text, int64_t start, int length] =
	__clamped[text, start, length < 0 ? (int)strlen(text) + length : start + length];
inline string substr__3[string text, int start, int length] = __from[text, start < 0 ? start + (int)strlen(text) : start, length];
inline string substr__2[string text, int start] = substr(text, start, 0x7fffffff);

inline int index__3[string text, string part, int start] = part == "" ?
	(start < 0 ? 0 : start > (int)strlen(text) ? strlen(text) : start) : __find(text, part, start, strlen(text), 0, 1);
inline int index__2[string text, string part] = index(text, part, 0);
inline int rindex__3[string text, string part, int end] =
	__find(text, part, 0, end < 0 && part == "" ? 0 : end > (int)strlen(text) ? strlen(text) : end, 1, 1);
inline int rindex__2[string text, string part] = rindex(text, part, 0x7fffffff);

inline string __tail[string text, int start] = start < 0 ? "" : __part[text, start, 0x7fffffff];
inline string __character[uint8_t byte] = __string(__address(byte), 2, 0);
inline string strstr__2[string text, string part] = __tail[text, index(text, part)];
inline string strchr__2[string text, char byte] = byte ? __tail[text, index(text, __character[byte])] : "";
inline string strrchr__2[string text, char byte] = byte ? __tail[text, rindex(text, __character[byte])] : "";

static string __tokens;
static int __start;
this int __next, __has_tokens;
inline int __skip[string set, int is_in_set] = __repeat(__string_bytes,
	__tokens[this->__next] && (index(set, __character[__tokens[this->__next]]) >= 0) == is_in_set && ++this->__next);
inline string __token[string set] =
	(__skip[set, 1], __start = this->__next, __skip[set, 0], __part[__tokens, __start, this->__next - __start]);
/* The checker calls the second for a first argument that is NULL. */
inline string strtok__2[string text, string set] =
	(text != "" && (__tokens = text, this->__next = 0, this->__has_tokens = 1), __next_token[set]);
inline string __next_token[string set] =
	(this->__has_tokens || __fault(DTRACEFLT_BADADDR, 0), __token[set]);

/* The last place up to `end` that is a slash, or that is none. */
inline int __slash[string path, int end] = __find(path, "/", 0, end, 1, 1);
inline int __letter[string path, int end] = __find(path, "/", 0, end, 1, 0);
inline string __between[string path, int before, int last] = __part[path, before + 1, last - before];
inline string __base[string path, int last] = last < 0 ? "/" : __between[path, __slash[path, last], last];
inline string basename__1[string path] = path == "" ? "." : __base[path, __letter[path, strlen(path) - 1]];
inline string __up_to[string path, int last] = last < 0 ? "/" : __part[path, 0, last + 1];
inline string __folder[string path, int slash] = slash < 0 ? "." : __up_to[path, __letter[path, slash]];
inline string __folder_of[string path, int last] = last < 0 ? "/" : __folder[path, __slash[path, last]];
inline string dirname__1[string path] = path == "" ? "." : __folder_of[path, __letter[path, strlen(path) - 1]];

/* Each part is written, from `__start`, and then judged. A `..` takes nothing back before `__floor`. */
static int __index, __floor;
inline int __is_dots[int count] = __at - __start == count && __text[__start] == '.' && __text[__at - 1] == '.';
inline int __end_part[int is_absolute] = __start =
	__at == __start || __is_dots[1] ? (__at = __start) :
	!__is_dots[2] ? (__put['/'], __at) :
	__start > __floor ? (__at = __start - 1, __repeat(1024, __at > __floor && __text[__at - 1] != '/' && __at--), __at) :
	is_absolute ? (__at = __start) : (__put['/'], __floor = __at);
inline int __clean[char letter, int is_absolute] =
	(letter && letter != '/' ? __put[letter] : __end_part[is_absolute], letter);
inline string __cleaned[string path, int is_absolute] = (
	__text[__index = 0] = '/',
	__at = __start = __floor = is_absolute,
	__repeat(__string_bytes, __clean[path[__index++], is_absolute]),
	__at > is_absolute ? __at-- : is_absolute || __put['.'],
	__written);
inline string cleanpath__1[string path] = path == "" ? "" : __cleaned[path, path[0] == '/'];

static uint64_t __rest, __unit;
inline int __put_digit[int digit] = __put[digit + (digit < 10 ? '0' : 'a' - 10)];
inline int __put_number[uint64_t number, uint64_t base] = (
	__rest = number,
	__unit = 1,
	__repeat(64, __rest / __unit >= base && (__unit *= base)),
	__repeat(64, (__put_digit[__rest / __unit], __rest %= __unit, __unit /= base)));
inline string lltostr__2[int64_t number, int base] = (
	base < 2 || base > 36 ? __fault(DTRACEFLT_ILLOP, base) : (__at = 0),
	base == 10 ? number < 0 && __put['-'] : base == 16 ? __put['0'] && __put['x'] : base == 8 && number && __put['0'],
	__put_number[base == 10 && number < 0 ? -number : number, base],
	__written);
inline string lltostr__1[int64_t number] = lltostr(number, 10);

inline uint16_t htons__1[uint16_t value] = value << 8 | value >> 8;
inline uint32_t htonl__1[uint32_t value] = (uint32_t)htons(value) << 16 | htons(value >> 16);
inline uint64_t htonll__1[uint64_t value] = (uint64_t)htonl(value) << 32 | htonl(value >> 32);
inline uint16_t ntohs__1[uint16_t value] = htons(value);
inline uint32_t ntohl__1[uint32_t value] = htonl(value);
inline uint64_t ntohll__1[uint64_t value] = htonll(value);
inline int rand__0 = __random >> 1;

inline int __put_ipv4[uint8_t *bytes] =
	(__index = 0, __repeat(4, (__put_number[bytes[__index], 10], ++__index < 4 && __put['.'])));
inline string inet_ntoa__1[void *address] = (__at = 0, __put_ipv4[address], __written);

/* The longest run of two or more groups that are 0 is left out. It ends before `__gap_end`. */
static int __run, __gap, __gap_end;
inline int __find_gap[uint16_t *groups] = (__index = __run = __gap_end = 0, __gap = 1, __repeat(8, (
	__run = groups[__index++] ? 0 : __run + 1,
	__run > __gap && (__gap = __run, __gap_end = __index),
	1)));
inline int __put_group[uint16_t group] = __index < __gap_end && __index >= __gap_end - __gap ?
	__index == __gap_end - __gap && __put[':'] && __put[':'] :
	(__index && __index != __gap_end && __put[':'], __put_number[ntohs(group), 16]);
inline int __put_ipv6[uint16_t *groups, int has_ipv4] = (
	__at = __index = 0,
	__repeat(8, (__put_group[groups[__index]], ++__index < 8 - 2 * has_ipv4)),
	has_ipv4 && (__gap == 5 && __put[':'], __put_ipv4[(uint8_t *)(groups + 6)]));
inline string __ipv6[uint16_t *groups, int is_strict, int has_ipv4] =
	has_ipv4 && !is_strict ? inet_ntoa(groups + 6) : (__put_ipv6[groups, has_ipv4], __written);
/* Unless it is strict, an IPv4 address within one stands alone. */
inline string inet_ntoa6__2[in6_addr_t *address, int is_strict] = (
	__find_gap[(uint16_t *)address],
	__ipv6[(uint16_t *)address, is_strict,
		__gap == __gap_end && (__gap == 6 || (__gap == 5 && ((uint16_t *)address)[5] == 0xffff))]);
inline string inet_ntoa6__1[in6_addr_t *address] = inet_ntoa6(address, 0);
inline string inet_ntop__2[int family, void *address] = family == AF_INET ? inet_ntoa(address) :
	(family != AF_INET6 && __fault(DTRACEFLT_ILLOP, family), inet_ntoa6(address, 1));

inline int __put_pair[uint8_t byte] = __put_digit[byte >> 4] && __put_digit[byte & 15];
inline string link_ntop__2[int kind, void *address] = (
	kind != ARPHRD_ETHER && kind != ARPHRD_INFINIBAND && __fault(DTRACEFLT_ILLOP, kind),
	__at = __index = 0,
	__repeat(20, __put_pair[((uint8_t *)address)[__index]] && ++__index < (kind == ARPHRD_ETHER ? 6 : 20) && __put[':']),
	__written);
