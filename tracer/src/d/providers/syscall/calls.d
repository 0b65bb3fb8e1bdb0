inline int __call[uint32_t number] = number > 511 ? 1024 : number + 512 * __is_32_bit;
/* The call's probe, and which of the older calls it is shown as, from 1. */
static int __which, __view;

inline int __has_failed = (uint64_t)__context(1) > -4096UL;
inline int64_t __result = __has_failed ? -1 : __context(1);
/* From 512 on, they are the kernel's own for a call that a signal has interrupted. */
inline int __errno = !__has_failed ? 0 : -__context(1) >= 512 && -__context(1) <= 516 ? EINTR : -__context(1);

/* Whether an argument is AT_FDCWD, and whether one has AT_SYMLINK_NOFOLLOW or AT_EMPTY_PATH. */
inline int __is_cwd[int number] = (int)__argument[number] == -100;
inline int __keeps_link[int number] = __argument[number] & 0x100;
inline int __has_no_path[int number] = __argument[number] & 0x1000 && !__is_cwd[0];

/* When a child returns from `clone3`, its parent may have overwritten the flags. */
enum { __FORK, __VFORK, __THREAD };
inline uint64_t __clone3_flags = __quietly(__read_user(__argument[0], 8));
inline int __offspring[uint64_t flags] = __is_at("sys_exit") && __context(1) == 0 ?
	(__running->pid != __running->tgid ? __THREAD : __running->vfork_done ? __VFORK : __FORK) :
	flags & 0x10000 ? __THREAD : flags & 0x4000 ? __VFORK : __FORK;
