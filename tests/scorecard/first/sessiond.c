/* A session store whose janitor keeps the mutex of the table for too long. */
#include "common.h"

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;

static void expire_sessions(void) {
    if (is_cured()) return;
    pthread_mutex_lock(&table);
    WORK(60);
    pthread_mutex_unlock(&table);
}

static void *janitor(void *unused) {
    while (usleep(15000) == 0) expire_sessions();
    return unused;
}

static void find_session(void) {
    pthread_mutex_lock(&table);
    WORK(0.05);
    pthread_mutex_unlock(&table);
}

static void handle(const char *path) {
    if (path[0] == '/') find_session();
}

int main(void) {
    start_up();
    start_thread(janitor, NULL);
    return serve_http(handle);
}
