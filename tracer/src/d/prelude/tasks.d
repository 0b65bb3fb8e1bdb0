/* Threads and processes. `__task` is the one that the probe is of. */

typedef struct task_struct *__task_t;

/* An id as tracer's pid namespace has it; 0 for a task that is outside of that. */
static int __level;
inline int __visible[struct pid *id] = __quietly((
	__level = id->level + 1,
	__repeat(34, --__level >= 0 && id->numbers[__level].ns->ns.inum != __namespace),
	__level < 0 ? 0 : id->numbers[__level].nr));
inline int __tid[__task_t task] = __sees_all ? task->pid : __visible[task->thread_pid];
inline int __pid[__task_t task] = __sees_all ? task->tgid : __visible[task->group_leader->thread_pid];

/* A thread that is preempted on its way to sleep is still runnable. */
inline int __state[__task_t task] = __is_at("sched_switch") ? (task == __argument_task[1] && __context(0) & 1 ? 0 : task->__state) : task->__state;

inline int *__cpu_of[__task_t task] = (int *)(__has("thread_info.cpu") ? &task->thread_info.cpu : &task->cpu);

inline __task_t curthread = __task;
inline pid_t pid = __pid[__task];
inline id_t tid = __tid[__task];
inline pid_t ppid = __pid[__task->real_parent];
inline uid_t uid = __task->real_cred->uid.val;
inline gid_t gid = __task->real_cred->gid.val;
inline string execname = __task->group_leader->comm;
inline string zonename = "global";
inline uint64_t walltimestamp = timestamp + __unix_shift;
/* With the pid, it tells one run of a program from another. `run/processes.rs` finds the same in /proc. */
inline uint64_t __image = __quietly(__task->mm->start_stack ^ __task->mm->end_code << 32 ^ __task->mm->start_brk << 16);

/*
 * The kernel's own count moves only at ticks and switches, so it is only the start of this one.
 * It is never 0, as scripts use a saved one for a flag.
 */
self uint64_t __ran, __since;
inline uint64_t vtimestamp = (
	self->__ran || (self->__ran = 1 + __task->se.sum_exec_runtime),
	self->__since || __is_new_task || (self->__since = timestamp),
	self->__ran + (self->__since ? timestamp - self->__since : 0));

static __task_t __ancestor;
inline int progenyof__1[pid_t wanted] = (
	__ancestor = __task,
	__repeat(4096, __pid[__ancestor] != wanted && __ancestor->tgid && (__ancestor = __ancestor->real_parent)),
	__pid[__ancestor] == wanted);

/* Only the memory of the running task can be read, so for any other this is its name. */
static int __length;
inline string __arguments[__task_t task] = (
	__length = __quietly(task->mm == __running->mm ? task->mm->arg_end - task->mm->arg_start : 0),
	__length = __length > 80 ? 80 : __length,
	__at = __text[0] = 0,
	__quietly(__copy(__text[0], __length, task->mm->arg_start, 1)),
	__text[0] && (__repeat(80, __at < __length - 1 && __put[__text[__at] ? __text[__at] : ' ']), 1) ?
		__written : stringof(task->group_leader->comm));

typedef struct psinfo {
	int pr_nlwp, pr_argc;
	pid_t pr_pid, pr_ppid, pr_pgid, pr_sid;
	uid_t pr_uid, pr_euid;
	gid_t pr_gid, pr_egid;
	uintptr_t pr_addr, pr_argv, pr_envp;
	string pr_fname, pr_psargs;
	char pr_dmodel;
	id_t pr_taskid, pr_projid, pr_poolid, pr_zoneid;
} psinfo_t;

translator psinfo_t <__task_t task> {
	pr_nlwp = task->signal->nr_threads;
	pr_argc = __quietly(task->mm == __running->mm ? __read_user(task->mm->start_stack, 4) : 0);
	pr_pid = __pid[task];
	pr_ppid = __pid[task->real_parent];
	pr_pgid = __visible[task->signal->pids[2]];
	pr_sid = __visible[task->signal->pids[3]];
	pr_uid = task->real_cred->uid.val;
	pr_euid = task->real_cred->euid.val;
	pr_gid = task->real_cred->gid.val;
	pr_egid = task->real_cred->egid.val;
	pr_addr = task ? (uintptr_t)task->group_leader : 0UL;
	pr_argv = task->mm ? task->mm->start_stack + 8 : 0;
	pr_envp = task->mm ? task->mm->start_stack + 16 + 8 * xlate<psinfo_t>(task).pr_argc : 0;
	pr_fname = task->group_leader->comm;
	pr_psargs = __arguments[task];
	pr_dmodel = __has_32_bit_addresses[task] ? PR_MODEL_ILP32 : PR_MODEL_LP64;
	/* Linux has only the one of each that is always there. */
	pr_taskid = 0;
	pr_projid = 0;
	pr_poolid = 0;
	pr_zoneid = 0;
};

typedef struct lwpsinfo {
	int pr_flag, pr_pri, pr_nice, pr_thstate;
	id_t pr_lwpid;
	uintptr_t pr_addr;
	char pr_state, pr_sname;
	short pr_syscall;
	char pr_name[16];
	string pr_clname;
	processorid_t pr_onpro;
} lwpsinfo_t;

enum { TH_WAIT = 1, TH_RUN = 4 };

translator lwpsinfo_t <__task_t task> {
	pr_flag = task->flags;
	/* In D a greater priority is more urgent. */
	pr_pri = 139 - task->prio;
	pr_nice = task->static_prio - 120;
	pr_thstate = __state[task] ? TH_WAIT : TH_RUN;
	pr_lwpid = __tid[task];
	pr_addr = (uintptr_t)task;
	pr_state = __state[task] & 3 ? SSLEEP : __state[task] & 12 ? SSTOP : __state[task] ? SZOMB : SRUN;
	pr_sname = " SRZT"[xlate<lwpsinfo_t>(task).pr_state];
	pr_syscall = task == __running ? __call_number : -1;
	pr_name = task->comm;
	pr_clname = task->prio < 100 ? "RT" : task->mm ? "TS" : "SYS";
	pr_onpro = *__cpu_of[task];
};

typedef struct cpuinfo {
	processorid_t cpu_id;
} cpuinfo_t;

inline psinfo_t *curpsinfo = xlate<psinfo_t *>(__task);
inline lwpsinfo_t *curlwpsinfo = xlate<lwpsinfo_t *>(__task);
inline cpuinfo_t *curcpu = (cpuinfo_t *)__cpu_of[__task];
