/* What scripts read from the kernels of macOS, FreeBSD and illumos, where Linux has the same fact. */

inline __task_t uthread = __task;
inline __task_t curproc = __task->group_leader;
typedef struct task_struct proc_t, kthread_t;

inline string task_struct__td_name[__task_t task] = task->comm;
inline string task_struct__t_name[__task_t task] = task->comm;
inline string task_struct__pth_name[__task_t task] = task->comm;
inline int task_struct__td_tid[__task_t task] = __tid[task];
inline int task_struct__t_tid[__task_t task] = __tid[task];
inline int task_struct__t_pri[__task_t task] = task->pid ? xlate<lwpsinfo_t>(task).pr_pri : -1;
inline int task_struct__td_flags[__task_t task] = task->pid ? 0 : 0x20;
inline int task_struct__td_inhibitors[__task_t task] = __state[task] ? 2 : 0;
inline int task_struct__syscall_code[__task_t task] = xlate<lwpsinfo_t>(task).pr_syscall;
inline __task_t task_struct__td_sa[__task_t task] = task;
inline int task_struct__code[__task_t task] = task->syscall_code;

inline __task_t task_struct__td_proc[__task_t task] = task->group_leader;
inline __task_t task_struct__t_procp[__task_t task] = task->group_leader;
inline __task_t task_struct__p_parent[__task_t task] = task->real_parent->group_leader;
inline __task_t task_struct__p_pptr[__task_t task] = task->p_parent;
inline __task_t task_struct__p_user[__task_t task] = task;
inline pid_t task_struct__p_pid[__task_t task] = __pid[task];
inline pid_t task_struct__p_ppid[__task_t task] = __pid[task->real_parent];
inline int task_struct__p_lwpcnt[__task_t task] = task->signal->nr_threads;
inline uint64_t task_struct__p_mstart[__task_t task] = task->group_leader->start_time;
inline string task_struct__p_comm[__task_t task] = task->group_leader->comm;
inline string task_struct__u_comm[__task_t task] = task->group_leader->comm;
inline string task_struct__u_psargs[__task_t task] = __arguments[task];

inline struct rq *task_struct__t_cpu[__task_t task] = task->se.cfs_rq->rq;
inline struct rq *rq__cpu_disp[struct rq *queue] = queue;
inline int rq__disp_nrunnable[struct rq *queue] = queue->nr_running ? queue->nr_running - 1 : 0;

/* Descriptors. A vnode is a `struct path`. */
typedef struct file file_t;
typedef struct vnode vnode_t;
typedef struct uf_entry { struct file *uf_file; } uf_entry_t;
struct filedescent { struct file *fde_file; };
enum { VREG = 1, VDIR, VSOCK = 9 };

inline struct fdtable *task_struct__p_fd[__task_t task] = __quietly(task->files->fdt);
inline struct fdtable *task_struct__u_finfo[__task_t task] = task->p_fd;
inline struct vnode *task_struct__u_cdir[__task_t task] = (struct vnode *)&task->fs->pwd;
inline struct fdtable *fdtable__fd_files[struct fdtable *table] = table;
inline int fdtable__fd_afterlast[struct fdtable *table] = __quietly(table->max_fds);
inline int fdtable__fdt_nfiles[struct fdtable *table] = table->fd_afterlast;
inline int fdtable__fi_nfiles[struct fdtable *table] = table->fd_afterlast;
inline struct file **fdtable__fd_ofiles[struct fdtable *table] = table->fd;
inline struct filedescent *fdtable__fdt_ofiles[struct fdtable *table] = (struct filedescent *)table->fd;
inline uf_entry_t *fdtable__fi_list[struct fdtable *table] = (uf_entry_t *)table->fd;

inline struct vnode *file__f_vnode[struct file *file] = (struct vnode *)&file->f_path;
inline int file__f_type[struct file *file] = file->f_vnode->v_type == VSOCK && file->private_data ? 2 : 1;
inline void *file__f_data[struct file *file] = file->private_data;
inline offset_t file__f_offset[struct file *file] = file->f_pos;
inline struct fileglob *file__fp_glob[struct file *file] = (struct fileglob *)file;
inline struct file *fileglob__fg_ops[struct file *file] = file;
inline void *fileglob__fg_data[struct file *file] = file->f_data;
inline int file__fo_type[struct file *file] = file->f_type;
inline void *strip__2[void *pointer, int key] = pointer;

inline int __kind[int mode] = mode >> 12 == 8 ? VREG : mode >> 12 == 4 ? VDIR : mode >> 12 == 12 ? VSOCK : 0;
inline int vnode__v_type[struct path *path] = __kind[path->dentry->d_inode->i_mode];
inline string vnode__v_path[struct path *path] = __path_of[path];
inline void *vnode__v_data[struct path *path] =
	(void *)((uintptr_t)path->dentry->d_inode - offsetof(struct socket_alloc, vfs_inode));

inline struct socket *socket__so_proto[struct socket *socket] = socket;
inline struct socket *socket__pr_domain[struct socket *socket] = socket;
inline int socket__dom_family[struct socket *socket] = __quietly(socket->sk->__sk_common.skc_family);
inline int sonode__so_family[struct socket *socket] = socket->dom_family;

/* The kernel's variables. Linux has its load in 11 bits of fraction, and illumos in 16. */
inline long `hp_avenrun[int index] = `avenrun[index] << 5;
inline int `ncpus_online = __online_cpus;
inline int `_pagesize = 4096;
inline string `architecture = `utsname->machine;
inline string `platform = `utsname->machine;
inline pid_t `mpid = __running->thread_pid->numbers[0].ns->idr.idr_next - 1;
inline struct new_utsname *`utsname = &__running->nsproxy->uts_ns->name;
