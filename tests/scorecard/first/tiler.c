/* Renders tiles, each into a large buffer that is mapped afresh. */
#include "common.h"

#include <sys/mman.h>

enum { SIZE = 32 << 20, PAGE = 4096 };

static void prepare_canvas(void) {
    char *canvas = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (canvas == MAP_FAILED) abort();
    madvise(canvas, SIZE, MADV_NOHUGEPAGE);
    for (long offset = 0; offset < SIZE; offset += PAGE) canvas[offset] = 1;
    munmap(canvas, SIZE);
}

static void draw_roads(void) { WORK(1); }

static void render_tile(void) {
    prepare_canvas();
    draw_roads();
}

int main(void) {
    start_up();
    say_ready();
    for (;;) render_tile();
}
