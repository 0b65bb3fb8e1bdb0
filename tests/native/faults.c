// Takes page faults and CPU time in two functions, for perf to sample.

#include <stddef.h>
#include <sys/mman.h>

enum { PAGE = 4096, PAGES = 8000 };

static volatile unsigned long sum;

__attribute__((noinline)) void touch_quickly(volatile char *memory) {
    for (size_t page = 0; page < PAGES; page++) {
        memory[page * PAGE] = 1;
    }
}

__attribute__((noinline)) void touch_slowly(volatile char *memory) {
    for (size_t page = 0; page < PAGES; page++) {
        memory[page * PAGE] = 1;
        for (unsigned step = 0; step < 4000; step++) {
            sum += step;
        }
    }
}

int main(void) {
    size_t half = (size_t)PAGE * PAGES;
    char *memory = mmap(NULL, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return 1;
    }
    madvise(memory, 2 * half, MADV_NOHUGEPAGE);
    touch_quickly(memory);
    touch_slowly(memory + half);
    return 0;
}
