/* Calls functions that are chosen at load time, each 1,000 times. With GATED, waits for a line first. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef long step_t(long);

static long add_one(long value) { return value + 1; }
static long add_two(long value) { return value + 2; }
static long add_three(long value) { return value + 3; }

static volatile int choice = 1;
static step_t *volatile versions[] = {add_three, add_three};

static step_t *choose_by_branch(void) { return choice ? add_two : add_one; }
static step_t *choose_from_table(void) { return versions[choice]; }

long by_branch(long value) __attribute__((ifunc("choose_by_branch")));
long from_table(long value) __attribute__((ifunc("choose_from_table")));

#ifdef __x86_64__
/* It returns -1. To Linux 6, the opcode of its first instruction is that of a branch. */
long all_ones(void);
__asm__(".type all_ones, @function\nall_ones:\n.cfi_startproc\n"
        "vpcmpeqb %xmm0, %xmm0, %xmm0\nvmovq %xmm0, %rax\nvpxor %xmm0, %xmm0, %xmm0\nret\n"
        ".cfi_endproc\n.size all_ones, . - all_ones");
#define ALL_ONES (__builtin_cpu_supports("avx") ? all_ones() : -1)
#else
__attribute__((noipa)) long all_ones(void) { return -1; }
#define ALL_ONES all_ones()
#endif

int main(void) {
    char text[64] = "seven b", copy[64];
    long total = 0;
    if (getenv("GATED")) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    for (long round = 0; round < 1000; round++) {
        total += by_branch(round) + from_table(round) + (long)strlen(text);
        memcpy(copy, text, 43);
        memset(copy, 'x', 37);
        total += strchr(text, 'b') - text + copy[36] + ALL_ONES + 1;
    }
    return total != 999 * 1000 + 1000 * (5 + 7 + 6 + 'x');
}
