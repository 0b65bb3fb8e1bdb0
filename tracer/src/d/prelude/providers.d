/* What several providers share, and the variables that differ by the kind of probe. */

inline __task_t __argument_task[int number] = (__task_t)__context(number);
inline lwpsinfo_t *__thread[int number] = xlate<lwpsinfo_t *>(__argument_task[number]);
inline psinfo_t *__process[int number] = xlate<psinfo_t *>(__argument_task[number]);
inline cpuinfo_t *__processor[int number] = (cpuinfo_t *)__cpu_of[__argument_task[number]];

/* A command is a copy of tracer until its `exec`. */
int __has_begun;

inline int __entry_probe = (__cookie & 0xfffff) - 1;

inline uint64_t ucaller = __is_function ? __return_address : __has_stack ? __user_caller : 0;
inline int ustackdepth = __has_stack ? __user_depth : 0;

/* These are 0 where the frames of the probe itself stand between. */
inline uint64_t caller = __is_timer ? ((uint64_t *)__address(stack(2)))[1] : 0;
static int __depth;
inline int __count_frames[uint64_t *frames] = (__depth = 0, __repeat(127, frames[__depth] && ++__depth), __depth);
inline int stackdepth = __is_timer ? __count_frames[(uint64_t *)__address(stack(127))] : 0;
