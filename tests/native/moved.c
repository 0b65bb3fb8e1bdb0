/* Moves its code to anonymous memory, as programs do that want it on huge pages, and then makes ten
   calls from there. It is built as a program, and as a library for the mode `load` of stacks.c.
   With KEEP_ENDS in the environment, the first and the last page of the code stay where they are. */
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Code that never runs, so that there are pages to move. */
#define PADDING ".skip 3 * 65536"

/* On arm64, a test of the sign could not branch that far. */
static volatile long sink, is_never_set;

__attribute__((noipa)) static void crunch(long calls) {
    if (__builtin_expect(is_never_set, 1)) __asm__ volatile(PADDING);
    while (calls-- > 0) sink += getppid();
    if (__builtin_expect(is_never_set, 1)) __asm__ volatile(PADDING);
}

static int move_if_own(struct dl_phdr_info *file, size_t size, void *own) {
    size_t page = getpagesize(), kept = getenv("KEEP_ENDS") == NULL ? 0 : page;
    (void)size;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++) {
        size_t start = file->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type != PT_LOAD || (size_t)own < start || (size_t)own >= end) continue;
        start = (start & -page) + kept;
        size_t bytes = ((end + page - 1) & -page) - kept - start;
        void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(copy, (void *)start, bytes);
        mprotect(copy, bytes, PROT_READ | PROT_EXEC);
        return mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED;
    }
    return 0;
}

/* The pause lets the tables load, so that the second half of the calls is unwound in the kernel. */
__attribute__((noipa)) void plugin_main(long calls) {
    if (dl_iterate_phdr(move_if_own, (void *)crunch) != 1) abort();
    crunch(calls / 2);
    usleep(200000);
    crunch(calls / 2);
    sink++;
}

int main(void) {
    plugin_main(10);
    return 0;
}
