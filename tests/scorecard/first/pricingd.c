/* A backend that takes as many milliseconds as the path says: /price/40. */
#include "common.h"

static void handle(const char *path) {
    if (!is_cured()) usleep(1000 * atoi(path + strlen("/price/")));
}

int main(void) {
    start_up();
    return serve_http(handle);
}
