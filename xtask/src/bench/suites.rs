//! What is measured, against whom, and to what target.

pub struct Suite {
    pub name: &'static str,
    pub operation: &'static str,
    pub workload: &'static str,
    /// The contenders trace another, idle process.
    pub bystander: bool,
    pub contenders: &'static [Contender],
    /// The time added by the first is at most this multiple of that added by the second,
    /// which may be `SUITE/NAME` of an earlier suite, the `untraced` time itself, or `1 µs`.
    pub targets: &'static [(&'static str, &'static str, f64)],
}

pub struct Contender {
    pub name: &'static str,
    pub command: &'static str,
    /// What it prints when it traces.
    pub ready: &'static str,
}

const fn tracer(name: &'static str, command: &'static str) -> Contender {
    Contender { name, command, ready: "Tracing..." }
}

/// What sampling takes from a loop that is 20 frames deep in one runtime.
const fn sampled(name: &'static str, workload: &'static str) -> Suite {
    Suite {
        name,
        operation: "a microsecond of a loop, with its interruptions",
        workload,
        bystander: false,
        contenders: &[SLOW_CPU, CPU, PERF_STACKS],
        targets: &[("cpu at 99 Hz", "untraced", 0.01)],
    }
}

const SYSCALL: Contender = tracer("syscall", "tracer attach $PID -c syscall");
const SYSCOUNT: Contender =
    Contender { name: "syscount -p", command: "stdbuf -oL syscount -p $PID", ready: "Tracing" };
const PYTHON: Contender = tracer("python", "tracer attach $PID -c python");
/// The same probes, which find that the thread is not traced.
const PYTHON_FLOOR: Contender =
    tracer("floor", "tracer attach $PID -c python --tid $(ls /proc/$PID/task | grep -vx $PID)");
/// Counts, and exclusive and inclusive times, by file and function. Its clock is the cheaper one
/// that does not stop while the thread is off its CPU.
const BPFTRACE_PYTHON: &str = "bpftrace -p $PID -e '
    usdt:*:python:function__entry {
        @depth[tid] = @depth[tid] + 1; $depth = @depth[tid];
        @began[tid, $depth] = nsecs; @inner[tid, $depth] = 0;
        @calls[str(arg0), str(arg1)] = count();
    }
    usdt:*:python:function__return /@depth[tid]/ {
        $depth = @depth[tid]; $all = nsecs - @began[tid, $depth];
        @inclusive[str(arg0), str(arg1)] = sum($all);
        @exclusive[str(arg0), str(arg1)] = sum($all - @inner[tid, $depth]);
        @depth[tid] = $depth - 1; @inner[tid, $depth - 1] = @inner[tid, $depth - 1] + $all;
    }'";
const SUMMARY: Contender = tracer("summary", "tracer attach $PID -c summary");
const DEFAULT: Contender = tracer("the default session", "tracer attach $PID");
const WAKEUP: Contender = tracer("wakeup", "tracer attach $PID -c wakeup");
const CPU: Contender = tracer("cpu", "tracer attach $PID -o cpu.svg");
const SLOW_CPU: Contender = tracer("cpu at 99 Hz", "tracer attach $PID -F 99 -o cpu.svg");
const PERF_STACKS: Contender = Contender {
    name: "perf record -g",
    command: "perf record -v -F 997 -g -p $PID -o perf.data",
    ready: "mmap size",
};
const PY_SPY: Contender = Contender {
    name: "py-spy at 100 Hz",
    command: "py-spy record -p $PID -o spy.svg",
    ready: "Sampling",
};
const DAEMON: Contender = Contender {
    name: "daemon",
    command: "sh $ROOT/xtask/src/bench/scraped.sh tracer",
    ready: "serving",
};
/// With a history, a chronology has no counts of system calls and interrupts.
const PRESET_WAKEUP: Contender = Contender {
    name: "wakeup of the preset",
    command: r#"sh $ROOT/xtask/src/bench/scraped.sh tracer "preset = 'always-on'" "collect = 'wakeup'" "max_overhead = 'off'""#,
    ..DAEMON
};
const RUNQLAT: Contender =
    Contender { name: "runqlat -p", command: "stdbuf -oL runqlat -p $PID", ready: "Tracing" };
const OFFCPUTIME: Contender =
    Contender { name: "offcputime -p", command: "stdbuf -oL offcputime -p $PID", ready: "" };
const BPFTRACE_COUNT: Contender = Contender {
    name: "bpftrace",
    command: "bpftrace -e \"tracepoint:raw_syscalls:sys_enter /pid == $PID/ { @[args->id] = count(); }\"",
    ready: "Attaching",
};

/// The floor: programs that return at once, on the hooks that a collector cannot do without.
const CALL_FLOOR: Contender = script("floor", "tracer dtrace -n 'rawtp:::sys_enter /0/ {}'");
const LATENCY_FLOOR: Contender = script(
    "floor, with two clock readings",
    "tracer dtrace -n 'rawtp:::sys_enter, rawtp:::sys_exit /timestamp == 0/ {}'",
);
const WAKEUP_FLOOR: Contender = script(
    "floor of wakeup",
    "tracer dtrace -n 'rawtp:::sys_enter, rawtp:::sched_switch, rawtp:::sched_wakeup /0/ {}'",
);
const TIMELINE_FLOOR: Contender = script(
    "floor",
    "tracer dtrace -n 'rawtp:::sys_enter, rawtp:::sys_exit, rawtp:::sched_switch /0/ {}'",
);

pub const REQUESTS: Contender = tracer("requests", "tracer attach $PID -c requests");
const REQUESTS_FLOOR: Contender = script(
    "floor",
    "tracer dtrace -n 'rawtp:::sock_recv_length, rawtp:::sock_send_length, rawtp:::sk_data_ready,
        rawtp:::sched_switch, rawtp:::sched_waking, rawtp:::sched_wakeup /0/ {}'",
);
const DEFAULT_FLOOR: Contender = script(
    "floor",
    "tracer dtrace -n 'rawtp:::sock_recv_length, rawtp:::sock_send_length, rawtp:::sk_data_ready,
        rawtp:::sched_switch, rawtp:::sched_waking, rawtp:::sched_wakeup, rawtp:::mm_page_alloc,
        rawtp:::mm_page_free, rawtp:::rss_stat /0/ {}'",
);
pub const PRESET_FLOOR: Contender = script(
    "floor",
    "tracer dtrace -n 'rawtp:::sock_recv_length, rawtp:::sock_send_length, rawtp:::sk_data_ready,
        rawtp:::tcp_rcv_space_adjust, rawtp:::sched_switch, rawtp:::sched_waking,
        rawtp:::sched_wakeup, rawtp:::mm_page_alloc, rawtp:::mm_page_free, rawtp:::rss_stat /0/ {}'",
);
/// From the first read to the reply, by socket. It reads no names, and explains nothing.
const BPFTRACE_REQUESTS: Contender = bpftrace(
    "bpftrace",
    "bpftrace -e 'tracepoint:sock:sock_recv_length /pid == $1 && args->ret > 0 && !@began[args->sk]/ {
            @began[args->sk] = nsecs;
        }
        tracepoint:sock:sock_send_length /pid == $1 && @began[args->sk]/ {
            @[comm] = hist(nsecs - @began[args->sk]); delete(@began[args->sk]);
        }' $PID",
);

const fn script(name: &'static str, command: &'static str) -> Contender {
    Contender { name, command, ready: "matched" }
}

const fn bpftrace(name: &'static str, command: &'static str) -> Contender {
    Contender { name, command, ready: "Attaching" }
}

/// What the default session takes from a server that has as many requests as it can answer.
const fn saturated(name: &'static str, workload: &'static str) -> Suite {
    Suite {
        name,
        operation: "one request to a saturated server, in tries of about a second",
        workload,
        bystander: false,
        contenders: &[DEFAULT_FLOOR, DEFAULT],
        targets: &[("floor", "untraced", 0.05), ("the default session", "untraced", 0.05)],
    }
}

pub const NGINX: &str = "sh xtask/src/bench/server.sh nginx";
pub const POSTGRES: &str = "sh xtask/src/bench/server.sh postgres";

pub const ALL: &[Suite] = &[
    Suite {
        name: "script-calls",
        operation: "one getppid of the target",
        workload: "workload time-getppid 1 200000",
        bystander: false,
        contenders: &[
            CALL_FLOOR,
            LATENCY_FLOOR,
            script("D count", "tracer dtrace -n 'syscall:::entry /pid == $1/ { @[probefunc] = count(); }' $PID"),
            Contender { name: "bpftrace count", ..BPFTRACE_COUNT },
            script(
                "D latency",
                "tracer dtrace -n 'syscall:::entry /pid == $1/ { self->began = timestamp; }
                    syscall:::return /self->began/ { @[execname] = quantize(timestamp - self->began); self->began = 0; }' $PID",
            ),
            bpftrace(
                "bpftrace latency",
                "bpftrace -e 'tracepoint:raw_syscalls:sys_enter /pid == $1/ { @began[tid] = nsecs; }
                    tracepoint:raw_syscalls:sys_exit /@began[tid]/ { @[comm] = hist(nsecs - @began[tid]); delete(@began[tid]); }' $PID",
            ),
        ],
        targets: &[("D count", "bpftrace count", 0.35), ("D latency", "bpftrace latency", 0.35)],
    },
    Suite {
        name: "script-switches",
        operation: "one context switch, with its read and write",
        workload: "workload time-switch 1 30000",
        bystander: false,
        contenders: &[
            script("floor", "tracer dtrace -n 'rawtp:::sched_switch /0/ {}'"),
            script("D", r#"tracer dtrace -b 32m -n 'sched:::off-cpu /pid == $1/ { printf("%d %d", timestamp, tid); }' $PID"#),
            bpftrace("bpftrace", r#"bpftrace -e 'tracepoint:sched:sched_switch /pid == $1/ { printf("%llu %d\n", nsecs, tid); }' $PID"#),
        ],
        targets: &[("D", "bpftrace", 0.35)],
    },
    Suite {
        name: "syscall",
        operation: "one getppid of the target",
        workload: "workload time-getppid 1 300000",
        bystander: false,
        contenders: &[
            CALL_FLOOR,
            LATENCY_FLOOR,
            SYSCALL,
            SYSCOUNT,
            DAEMON,
            tracer("syscall --latency", "tracer attach $PID -c syscall --latency"),
            Contender {
                name: "syscount -L -p",
                command: "stdbuf -oL syscount -L -p $PID",
                ..SYSCOUNT
            },
        ],
        targets: &[("syscall", "syscount -p", 0.9), ("syscall --latency", "syscount -L -p", 0.7)],
    },
    Suite {
        name: "bystander",
        operation: "one getppid of another process",
        workload: "workload time-getppid 1 300000",
        bystander: true,
        contenders: &[CALL_FLOOR, SYSCALL, SYSCOUNT],
        targets: &[("syscall", "syscount -p", 0.9)],
    },
    Suite {
        name: "strace",
        operation: "one getppid of the target",
        workload: "workload time-getppid 1 5000",
        bystander: false,
        contenders: &[
            SYSCALL,
            Contender { name: "strace -c", command: "strace -f -c -p $PID", ready: "attached" },
        ],
        targets: &[("syscall", "strace -c", 1.0)],
    },
    Suite {
        name: "timeline",
        operation: "one context switch, with its read and write",
        workload: "workload time-switch 1 100000",
        bystander: false,
        contenders: &[
            TIMELINE_FLOOR,
            tracer("timeline", "tracer attach $PID -o timeline.csv"),
            Contender {
                name: "perf record",
                command: "perf record -v -e sched:sched_switch -p $PID -o perf.data",
                ready: "mmap size",
            },
        ],
        targets: &[("timeline", "perf record", 0.33)],
    },
    Suite {
        name: "cpu",
        operation: "a microsecond of a Python loop, with its interruptions",
        workload: "/usr/bin/python3 tests/python/speed.py interruptions",
        bystander: false,
        contenders: &[CPU, PERF_STACKS, PY_SPY],
        targets: &[("cpu", "untraced", 0.02), ("cpu", "py-spy at 100 Hz", 1.0)],
    },
    sampled("cpu-python", "/usr/bin/python3 tests/python/speed.py interruptions"),
    sampled("cpu-go", "/usr/bin/go run tests/go/speed/main.go"),
    sampled("cpu-java", "/usr/bin/java tests/java/Speed.java"),
    sampled("cpu-node", "/usr/bin/node tests/node/speed.js"),
    Suite {
        name: "python-usdt",
        operation: "one call in Debian 11's Python 3.9",
        workload: "target/pythons/debian-3.9/usr/bin/python3.9 tests/python/speed.py calls",
        bystander: false,
        contenders: &[
            PYTHON_FLOOR,
            PYTHON,
            Contender { name: "bpftrace", command: BPFTRACE_PYTHON, ready: "Attaching" },
        ],
        targets: &[("python", "bpftrace", 0.7), ("python", "floor", 1.2)],
    },
    Suite {
        name: "python-3.11",
        operation: "one call in Debian's Python 3.11",
        workload: "/usr/bin/python3 tests/python/speed.py calls",
        bystander: false,
        contenders: &[PYTHON_FLOOR, PYTHON],
        targets: &[("python", "python-usdt/bpftrace", 0.7), ("python", "floor", 1.2)],
    },
    Suite {
        name: "python-3.14",
        operation: "one call in conda-forge's Python 3.14",
        workload: "target/pythons/conda-3.14-cp314/bin/python tests/python/speed.py calls",
        bystander: false,
        contenders: &[PYTHON_FLOOR, PYTHON],
        targets: &[("python", "python-usdt/bpftrace", 0.7), ("python", "floor", 1.2)],
    },
    Suite {
        name: "scheduler",
        operation: "one context switch, with its read and write",
        workload: "workload time-switch 1 50000",
        bystander: false,
        contenders: &[
            tracer("offcpu", "tracer attach $PID -c offcpu"),
            SUMMARY,
            OFFCPUTIME,
            script("floor of offcpu", "tracer dtrace -n 'rawtp:::sched_switch, rawtp:::sched_wakeup /0/ {}'"),
            WAKEUP_FLOOR,
            WAKEUP,
            PRESET_WAKEUP,
            RUNQLAT,
            DAEMON,
        ],
        targets: &[
            ("offcpu", "offcputime -p", 0.33),
            ("summary", "offcputime -p", 0.5),
            ("wakeup", "runqlat -p", 0.75),
            ("wakeup of the preset", "runqlat -p", 0.5),
        ],
    },
    Suite {
        name: "scheduler-bystander",
        operation: "one context switch of another process, with its read and write",
        workload: "workload time-switch 1 50000",
        bystander: true,
        contenders: &[SUMMARY, WAKEUP_FLOOR, WAKEUP, PRESET_WAKEUP, RUNQLAT],
        targets: &[("wakeup", "runqlat -p", 1.0), ("wakeup of the preset", "runqlat -p", 1.0)],
    },
    Suite {
        name: "server",
        operation: "one request to Redis, from 50 clients on another CPU",
        workload: "sh xtask/src/bench/redis.sh",
        bystander: false,
        contenders: &[
            SUMMARY,
            script("floor of the daemon", "tracer dtrace -n 'rawtp:::sys_enter, rawtp:::softirq_entry, rawtp:::sched_switch, rawtp:::sched_waking, rawtp:::sched_wakeup /0/ {}'"),
            DAEMON,
            Contender {
                name: "node-exporter",
                command: "sh $ROOT/xtask/src/bench/scraped.sh node-exporter",
                ready: "Listening on",
            },
        ],
        targets: &[("summary", "untraced", 0.03), ("daemon", "untraced", 0.02)],
    },
    Suite {
        name: "requests-tight",
        operation: "one HTTP request and its reply, with the client on the server's CPU",
        workload: "sh xtask/src/bench/requests.sh time-requests 10000",
        bystander: false,
        contenders: &[REQUESTS_FLOOR, REQUESTS, BPFTRACE_REQUESTS],
        targets: &[("requests", "1 µs", 1.0)],
    },
    Suite {
        name: "requests-redis",
        operation: "one request to Redis, from 50 clients on another CPU",
        workload: "sh xtask/src/bench/redis.sh",
        bystander: false,
        contenders: &[REQUESTS_FLOOR, REQUESTS, BPFTRACE_REQUESTS],
        targets: &[("requests", "1 µs", 1.0)],
    },
    saturated("default-redis", "sh xtask/src/bench/redis.sh 150000"),
    saturated("default-nginx", NGINX),
    saturated("default-postgres", POSTGRES),
    Suite {
        name: "build",
        operation: "a parallel build of six C files",
        workload: "sh xtask/src/bench/build.sh",
        bystander: false,
        contenders: &[SUMMARY, CPU, PERF_STACKS],
        targets: &[],
    },
    Suite {
        name: "web",
        operation: "one request to Python's web server",
        workload: "sh xtask/src/bench/web.sh",
        bystander: false,
        contenders: &[SUMMARY, DEFAULT, CPU, PY_SPY],
        targets: &[("the default session", "untraced", 0.03)],
    },
    Suite {
        name: "syscall-stacks",
        operation: "one getppid of the target",
        workload: "workload time-getppid 1 200000",
        bystander: false,
        contenders: &[
            tracer("syscall-stacks", "tracer attach $PID -c syscall-stacks"),
            Contender {
                command: "bpftrace -e \"tracepoint:raw_syscalls:sys_enter /pid == $PID/ { @[ustack] = count(); }\"",
                ..BPFTRACE_COUNT
            },
        ],
        targets: &[("syscall-stacks", "bpftrace", 2.0)],
    },
];
