/* The memory that a script can write through pointers, and speculations. */

/* `__copy` needs a variable to be twice as large as what is used of it. */
static char __arena[2 * __arena_bytes + 16];
this uint64_t __used;
/* Scripts end a copy with a zero just past it, so that byte can be written. */
this uint64_t __spare;

inline uint64_t __in_arena[uint64_t address, uint64_t bytes] =
	address - __address(__arena) > this->__used || bytes > this->__used + this->__spare - (address - __address(__arena)) ?
	__fault(DTRACEFLT_BADADDR, address) : address - __address(__arena);

inline void *alloca__1[size_t bytes] = bytes > __arena_bytes || this->__used + bytes > __arena_bytes ?
	(void *)__fault(DTRACEFLT_NOSCRATCH, bytes) : (
	/* A read that fails gives zeros, of which the last ends a string. */
	__quietly(__copy(__arena[this->__used], bytes + 1, 0, 0)),
	this->__used += bytes + 7 & ~7,
	(void *)(__address(__arena) + this->__used - (bytes + 7 & ~7)));

inline void *__fill[void *to, uintptr_t from, size_t bytes, int is_user] =
	(__copy(__arena[__in_arena[to, bytes]], bytes, from, is_user), to);
inline void *copyin__2[uintptr_t address, size_t bytes] = (this->__spare = 1, __fill[alloca(bytes), address, bytes, 1]);
inline void *copyinto__3[uintptr_t address, size_t bytes, void *to] = __fill[to, address, bytes, 1];
inline void *bcopy__3[void *from, void *to, size_t bytes] = __fill[to, from, bytes, 0];

/* The names that a language runtime's probes give are in tracer's own memory. */
inline string __user_string[uintptr_t address, uint64_t bytes] = __is_runtime ?
	((int64_t)address < 0 ? __string(address, bytes, 0) : __string(address, bytes, 1)) : __string(address, bytes, 1);
inline string copyinstr__1[uintptr_t address] = __user_string[address, __string_bytes];
inline string copyinstr__2[uintptr_t address, uint32_t length] = __user_string[address, length + 1L];

/* The first key of a `this->` array: a number that no other firing has. */
this uint64_t __serial;
static uint64_t __firings;
inline uint64_t __firing = this->__serial ? this->__serial : (this->__serial = ++__firings << 32 | (uint32_t)__random);

uint64_t __is_active[__speculations + 2], __speculated_bytes[__speculations + 1];
/* Records say which use of an id they are of, as that of its last discard may have been lost. */
uint32_t __uses[__speculations + 1];
inline int64_t __use_of[uint64_t id] = (uint64_t)__uses[id] << 32 | id;
static int __id;
inline int speculation__0 = (
	__id = 1,
	__repeat(__speculations + 1, __id <= __speculations && __swap(__is_active[__id], 1) && ++__id),
	__id <= __speculations ? (__uses[__id]++, __id) : __fail_speculation);
inline int64_t __speculate[uint64_t id] =
	id > __speculations || !__is_active[id] ? __quit :
	__speculated_bytes[id] + __recorded_bytes > __speculation_bytes ? (__drop_speculative, __quit) :
	(__speculated_bytes[id] += __recorded_bytes, __use_of[id]);
inline int64_t __release[uint64_t id, int64_t use] =
	(__speculated_bytes[id] = 0, __swap(__is_active[id], 0)) ? use : 0;
inline int64_t __conclude[uint64_t id] =
	id > __speculations ? __fault(DTRACEFLT_ILLOP, id) : __release[id, __use_of[id]];
