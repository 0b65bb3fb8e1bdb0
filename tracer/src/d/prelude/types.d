/*
 * The prelude has the types, variables and functions that every script has. Names with two
 * underscores are the compiler's own. An inline is checked only where it is used, and a variable
 * takes room only then.
 *
 * NAME__N is the function NAME with N arguments, and TAG__NAME is a member that `struct TAG` gains.
 * A `static` variable is a CPU's own, and keeps what it had.
 */

typedef signed char int8_t, s8;
typedef short int16_t, s16;
typedef int int32_t, s32, pid_t, id_t, lwpid_t, processorid_t, boolean_t, zoneid_t, projid_t;
typedef long int64_t, s64, intptr_t, ssize_t, off_t, offset_t, ptrdiff_t, hrtime_t, time_t;
typedef long longlong_t, daddr_t, user_ssize_t;
typedef unsigned char uint8_t, u8, uchar_t, u_char, bool;
typedef unsigned short uint16_t, u16, ushort_t, ushort, u_short, in_port_t;
typedef unsigned int uint32_t, u32, uint_t, uint, u_int, uid_t, gid_t, mode_t, ipaddr_t, in_addr_t;
typedef unsigned long uint64_t, u64, uintptr_t, size_t, ulong_t, ulong, u_long, u_longlong_t;
typedef unsigned long user_addr_t, user_size_t, dev_t;
typedef char *caddr_t;
typedef struct in6_addr in6_addr_t;

enum { NULL };
enum { DTRACEFLT_UNKNOWN, DTRACEFLT_BADADDR, DTRACEFLT_BADALIGN, DTRACEFLT_ILLOP, DTRACEFLT_DIVZERO,
	DTRACEFLT_NOSCRATCH, DTRACEFLT_BADINDEX = 10 };
enum { B_PAGEIO = 0x10, B_PHYS = 0x20, B_READ = 0x40, B_WRITE = 0x100, B_ASYNC = 0x400 };
enum { SSLEEP = 1, SRUN, SZOMB, SSTOP, SIDL, SONPROC };
enum { PR_MODEL_ILP32 = 1, PR_MODEL_LP64 };

/* These have Linux's values. */
enum { CLD_EXITED = 1, CLD_KILLED, CLD_DUMPED };
enum { EPERM = 1, ENOENT, ESRCH, EINTR, EIO, ENXIO, E2BIG, ENOEXEC, EBADF, ECHILD, EAGAIN, ENOMEM,
	EACCES, EFAULT, ENOTBLK, EBUSY, EEXIST, EXDEV, ENODEV, ENOTDIR, EISDIR, EINVAL, ENFILE, EMFILE,
	ENOTTY, ETXTBSY, EFBIG, ENOSPC, ESPIPE, EROFS, EMLINK, EPIPE, EDOM, ERANGE, EDEADLK,
	ENAMETOOLONG, ENOLCK, ENOSYS, ENOTEMPTY, ELOOP, ENOMSG = 42, EIDRM, ENOSTR = 60, ENODATA, ETIME,
	ENOSR, ENOLINK = 67, EPROTO = 71, EMULTIHOP, EBADMSG = 74, EOVERFLOW, EILSEQ = 84, ERESTART, EUSERS = 87,
	ENOTSOCK, EDESTADDRREQ, EMSGSIZE, EPROTOTYPE, ENOPROTOOPT, EPROTONOSUPPORT, ESOCKTNOSUPPORT, EOPNOTSUPP,
	EPFNOSUPPORT, EAFNOSUPPORT, EADDRINUSE, EADDRNOTAVAIL, ENETDOWN, ENETUNREACH, ENETRESET, ECONNABORTED, ECONNRESET,
	ENOBUFS, EISCONN, ENOTCONN, ESHUTDOWN, ETOOMANYREFS, ETIMEDOUT, ECONNREFUSED, EHOSTDOWN,
	EHOSTUNREACH, EALREADY, EINPROGRESS, ESTALE, EDQUOT = 122, ECANCELED = 125, EOWNERDEAD = 130,
	ENOTRECOVERABLE, EWOULDBLOCK = EAGAIN, ENOTSUP = EOPNOTSUPP };
enum { SIGHUP = 1, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGUSR1,
	SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGCHLD = 17, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN,
	SIGTTOU, SIGURG, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, SIGIO };
enum { O_RDONLY, O_WRONLY, O_RDWR, O_ACCMODE, O_CREAT = 0x40, O_EXCL = 0x80, O_TRUNC = 0x200,
	O_APPEND = 0x400, O_NONBLOCK = 0x800, O_DSYNC = 0x1000, O_SYNC = 0x101000 };
enum { AF_UNIX = 1, AF_INET, AF_INET6 = 10, ARPHRD_ETHER = 1, ARPHRD_INFINIBAND = 32 };

/* BTF has no types for the kernel's variables. A script can declare others in this way. */
extern unsigned long max_pfn, jiffies, avenrun[3];
extern unsigned int nr_cpu_ids;
extern int crashing_cpu;
extern char linux_banner[], *saved_command_line;
extern struct task_struct init_task;
extern struct pid *cad_pid;
