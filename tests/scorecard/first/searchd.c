/* A search service that ranks far more candidates than it returns. */
#include "common.h"

static void parse_query(void) { WORK(0.3); }

static void rank_candidates(int count) { WORK(count / 100); }

static void run_query(void) {
    parse_query();
    rank_candidates(is_cured() ? 0 : 3000);
}

static void handle(const char *path) {
    if (path[0] == '/') run_query();
}

int main(void) {
    start_up();
    return serve_http(handle);
}
