/* What the sites in `providers` are written with. Registers go by their places in `struct pt_regs`. */

inline __task_t __argument_task[int number] = (__task_t)__context(number);
inline lwpsinfo_t *__thread[int number] = xlate<lwpsinfo_t *>(__argument_task[number]);
inline psinfo_t *__process[int number] = xlate<psinfo_t *>(__argument_task[number]);

inline int __call_number = __register(15);
inline int __call[uint32_t number] = number > 511 ? 1024 : number + 512 * __is_32_bit;
inline int64_t __call_argument[int native, int foreign] = __is_32_bit ? (uint32_t)__register(foreign) : __register(native);
inline int __has_failed = (uint64_t)__context(1) > -4096UL;
inline int64_t __result = __has_failed ? -1 : __context(1);
/* From 512 on, they are the kernel's own for a call that a signal has interrupted. */
inline int __errno = !__has_failed ? 0 : -__context(1) >= 512 && -__context(1) <= 516 ? EINTR : -__context(1);
inline int __is_exec = __call_number == (__is_32_bit ? 11 : 59);

inline int __is_new_process = __argument_task[1]->pid == __argument_task[1]->tgid;
inline int __exit_reason = __task->exit_code & 0x80 ? CLD_DUMPED : __task->exit_code & 0x7f ? CLD_KILLED : CLD_EXITED;
inline int __is_preempted = __task->pid && __state[__task] == 0;

/* Threads that exit together can each find that none is left, so the first to say so is the last. */
uint64_t __exited[4096];
inline int __is_last_thread = __task->signal->live.counter == 0 &&
	__swap(__exited[__task->tgid & 4095], __task->group_leader->start_time) != __task->group_leader->start_time;

/* A command is a copy of tracer until its `exec`. */
int __has_begun;

inline int __is_in_user_code = __context(17) & 3;
inline uint64_t __instruction = __context(16);

/* A request is of many merged ones, of which those within so many bytes are done. */
static int64_t __bytes_left;
inline struct bio *__if_done[struct bio *bio] = bio && (__bytes_left -= bio->bi_iter.bi_size) >= 0 ? bio : (struct bio *)0;
inline struct bio *__next_bio = __if_done[__round ? ((struct bio *)__item)->bi_next :
	(__bytes_left = (uint32_t)__context(2), ((struct request *)__context(0))->bio)];

inline int __entry_probe = (__cookie & 0xfffff) - 1;
inline int __return_probe = (__cookie >> 20 & 0xfffff) - 1;
inline int64_t __return_offset = __cookie >> 40;
inline int64_t __stack_word[int index] = __read_user(__context(19) + 8 * index, 8);
inline uint64_t __python_names = __item & ~7;

inline uint64_t ucaller = __is_function ? __stack_word[0] : __has_stack ? __user_caller : 0;
inline int ustackdepth = __has_stack ? __user_depth : 0;

/* These are 0 where the frames of the probe itself stand between. */
inline uint64_t caller = __is_timer ? ((uint64_t *)__address(stack(2)))[1] : 0;
static int __depth;
inline int __count_frames[uint64_t *frames] = (__depth = 0, __repeat(127, frames[__depth] && ++__depth), __depth);
inline int stackdepth = __is_timer ? __count_frames[(uint64_t *)__address(stack(127))] : 0;
