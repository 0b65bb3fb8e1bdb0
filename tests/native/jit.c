/* A JIT that has one address for all its code. It does what its arguments say, in order:
     +NAME  appends a line to its perf map, which gives the code this name
     =NAME  rewrites the map with that line alone
     @NAME  deletes the map, and makes a new one with that line
     ~MIB   makes the map this large with a hole, and ends that with a newline
     *COUNT appends a line about other code and calls getppid from the code, this many times
     sleep  starts a thread that waits in the code for ever
     COUNT  calls getppid from the code this many times
     wait   says "ready", and waits for a line of input */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
/* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
static const unsigned char BYTES[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret */
static const unsigned BYTES[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

static char path[64];

static void name(char *code, const char *step) {
    if (step[0] == '@') unlink(path);
    FILE *map = fopen(path, step[0] == '+' ? "a" : "w");
    if (map == NULL) abort();
    fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof BYTES, step + 1);
    fclose(map);
}

static void grow(long mebibytes) {
    if (truncate(path, mebibytes << 20) != 0) abort();
    FILE *map = fopen(path, "a");
    if (map == NULL) abort();
    fputs("\n", map);
    fclose(map);
}

static void churn(void (*compiled)(pid_t (*)(void)), int count) {
    FILE *map = fopen(path, "a");
    if (map == NULL) abort();
    for (int round = 0; round < count; round++) {
        fputs("10 8 other\n", map);
        fflush(map);
        compiled(getppid);
        if (round % 100 == 0) usleep(1000);
    }
    fclose(map);
}

static void *sleep_in(void *code) {
    void (*compiled)(int (*)(void));
    *(void **)&compiled = code;
    compiled(pause);
    return NULL;
}

int main(int count, char **arguments) {
    /* Every run has the same address. */
    char *code = mmap((void *)(1ul << 36), 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    void (*compiled)(pid_t (*)(void));
    memcpy(code, BYTES, sizeof BYTES);
    __builtin___clear_cache(code, code + sizeof BYTES);
    *(void **)&compiled = code;
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    for (char **step = arguments + 1; step < arguments + count; step++) {
        if (strchr("+=@", **step) != NULL) name(code, *step);
        if (**step == '~') grow(atol(*step + 1));
        if (**step == '*') churn(compiled, atoi(*step + 1));
        pthread_t thread;
        if (strcmp(*step, "sleep") == 0) pthread_create(&thread, NULL, sleep_in, code);
        if (strcmp(*step, "wait") == 0) {
            puts("ready");
            fflush(stdout);
            getchar();
        }
        for (int calls = atoi(*step); calls > 0; calls--) compiled(getppid);
    }
    return 0;
}
