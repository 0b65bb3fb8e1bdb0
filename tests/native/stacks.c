/* Stacks that are known in advance: stacks MODE [ARGUMENT]... */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa)) static

static volatile unsigned long sink;

FRAME void gate(void) {
    char byte;
    if (getenv("GATED") == NULL) return;
    puts("ready");
    fflush(stdout);
    sink = read(0, &byte, 1);
}

static long nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

FRAME void spin(long rounds) {
    while (rounds-- > 0) sink += rounds;
}

FRAME void three_quarters(long rounds) { spin(3 * rounds); }
FRAME void one_quarter(long rounds) { spin(rounds); }

/* Prints the CPU time that it used. */
FRAME void split(long milliseconds) {
    long began = nanoseconds(CLOCK_THREAD_CPUTIME_ID), used = 0, seed = 1;
    while (used < milliseconds * 1000000) {
        /* Equal rounds can keep step with the sampling, and skew the shares. */
        seed = seed * 75 % 65537;
        long rounds = 400000 + 10 * seed;
        three_quarters(rounds);
        one_quarter(rounds);
        used = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - began;
    }
    printf("%ld\n", used);
}

/* Prints how long it took. */
FRAME void nap(long milliseconds) {
    long began = nanoseconds(CLOCK_MONOTONIC);
    usleep(milliseconds * 1000);
    printf("%ld\n", nanoseconds(CLOCK_MONOTONIC) - began);
}

__attribute__((always_inline)) static inline void inlined(void) { getppid(); }

FRAME void caller(long calls) {
    while (calls-- > 0) inlined();
}

#ifdef __x86_64__
#define JUMP_UNLESS_ZERO "test %rdi, %rdi\njnz caller\n"
#else
#define JUMP_UNLESS_ZERO "cbnz x0, caller\n"
#endif

/* If its argument is not 0, it leaves by a conditional jump to `caller`. */
__asm__(".text\n.type a_function_whose_long_name_says_that_it_may_jump_away, @function\n"
        "a_function_whose_long_name_says_that_it_may_jump_away:\n"
        JUMP_UNLESS_ZERO "ret\n"
        ".size a_function_whose_long_name_says_that_it_may_jump_away, "
        ". - a_function_whose_long_name_says_that_it_may_jump_away");
void a_function_whose_long_name_says_that_it_may_jump_away(long calls);

FRAME void *worker(void *unused) {
    pthread_setname_np(pthread_self(), "helper");
    caller(10);
    return unused;
}

FRAME void in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}

FRAME void handler(int signal) { caller(signal == SIGUSR1 ? 10 : 0); }

FRAME void interrupted(long on_other_stack) {
    static char stack[1 << 16];
    stack_t other = {.ss_sp = stack, .ss_size = sizeof stack};
    struct sigaction action = {.sa_handler = handler, .sa_flags = on_other_stack ? SA_ONSTACK : 0};
    sigaltstack(&other, NULL);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
}

FRAME void recurse(long depth) {
    if (depth > 1) recurse(depth - 1);
    else caller(1);
}

/* Each value of `path` gives another stack. */
FRAME void branch(long path, int depth);
FRAME void left(long path, int depth) { branch(path, depth); }
FRAME void right(long path, int depth) { branch(path, depth); }

FRAME void branch(long path, int depth) {
    if (depth == 0) getppid();
    else if (path & 1) left(path >> 1, depth - 1);
    else right(path >> 1, depth - 1);
}

FRAME void load_and_call(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    void (*plugin_main)(long);
    if (library == NULL) abort();
    *(void **)&plugin_main = dlsym(library, "plugin_main");
    plugin_main(10);
    dlclose(library);
}

/* Each line of the input has whatever is at `path` by then loaded and called. */
FRAME void reload(const char *path) {
    for (char byte; read(0, &byte, 1) == 1;) {
        load_and_call(path);
        puts("ready");
        fflush(stdout);
    }
}

/* Runs a script in a Python library. */
FRAME void embed(int count, char **arguments) {
    int (*python_main)(int, char **);
    void *library = dlopen(arguments[0], RTLD_NOW | RTLD_GLOBAL);
    if (library == NULL) abort();
    *(void **)&python_main = dlsym(library, "Py_BytesMain");
    arguments[0] = "/usr/bin/python3";
    exit(python_main(count, arguments));
}

#ifdef FUTURE_PYTHON
const unsigned long Py_Version = 0x036300f0;
void _PyEval_EvalFrameDefault(void) {}
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

FRAME void *take_turns(void *unused) {
    for (int turn = 0; turn < 20; turn++) {
        pthread_mutex_lock(&lock);
        usleep(10000);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

FRAME void contend(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, take_turns, NULL);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
}

static char block[4096] __attribute__((aligned(4096)));

FRAME void write_and_sync(int file) {
    for (int round = 0; round < 5; round++) {
        if (write(file, block, sizeof block) < 0 || fsync(file) < 0) abort();
    }
}

FRAME void write_directly(int file) {
    fcntl(file, F_SETFL, O_DIRECT);
    for (int round = 0; round < 7; round++) {
        if (pwrite(file, block, sizeof block, 0) < 0) abort();
    }
}

FRAME void disk(const char *path) {
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    write_and_sync(file);
    write_directly(file);
}

int main(int count, char **arguments) {
    int lingers = strcmp(arguments[1], "linger") == 0;
    count -= lingers;
    arguments += lingers;
    const char *mode = arguments[1];
    long number = count > 2 ? atol(arguments[2]) : 0;
    gate();
    if (strcmp(mode, "split") == 0) split(number);
    else if (strcmp(mode, "nap") == 0) nap(number);
    else if (strcmp(mode, "calls") == 0) caller(number);
    else if (strcmp(mode, "jump") == 0) a_function_whose_long_name_says_that_it_may_jump_away(number);
    else if (strcmp(mode, "thread") == 0) in_thread();
    else if (strcmp(mode, "signal") == 0) interrupted(number);
    else if (strcmp(mode, "recurse") == 0) recurse(number);
    else if (strcmp(mode, "reload") == 0) reload(arguments[2]);
    else if (strcmp(mode, "embed") == 0) embed(count - 2, arguments + 2);
    else if (strcmp(mode, "contend") == 0) contend();
    else if (strcmp(mode, "disk") == 0) disk(arguments[2]);
    else if (strcmp(mode, "distinct") == 0) while (number-- > 0) branch(number, 17);
    else if (strcmp(mode, "load") == 0) for (int index = 2; index < count; index++) load_and_call(arguments[index]);
    else abort();
    if (lingers) gate();
    return 0;
}
