/* A thumbnail service that frees its scratch buffers, but never its previews. */
#include "common.h"

enum { SIZE = 100 << 10 };
static char *volatile latest;

static void decode_image(void) {
    char *pixels = latest = malloc(SIZE);
    if (!pixels) abort();
    memset(pixels, 1, SIZE);
    WORK(0.1);
    free(pixels);
}

static void remember_preview(void) {
    for (int scale = 0; scale < 3; scale++) {
        latest = malloc(SIZE);
        if (!latest) abort();
        memset(latest, 2, SIZE);
    }
}

static void handle(const char *path) {
    decode_image();
    if (path[0] == '/') remember_preview();
}

int main(void) {
    start_up();
    return serve_http(handle);
}
