/* Two threads take two mutexes in opposite orders, beside one that goes on working. */
#include "common.h"

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t has_first;

static void *transfer_funds(void *unused) {
    pthread_mutex_lock(&accounts);
    pthread_barrier_wait(&has_first);
    pthread_mutex_lock(&journal);
    pthread_mutex_unlock(&journal);
    pthread_mutex_unlock(&accounts);
    return unused;
}

static void *audit_journal(void *unused) {
    pthread_mutex_lock(&journal);
    pthread_barrier_wait(&has_first);
    pthread_mutex_lock(&accounts);
    pthread_mutex_unlock(&accounts);
    pthread_mutex_unlock(&journal);
    return unused;
}

static void update_statistics(void) { WORK(1); }

int main(void) {
    start_up();
    pthread_barrier_init(&has_first, NULL, 3);
    start_thread(transfer_funds, NULL);
    start_thread(audit_journal, NULL);
    pthread_barrier_wait(&has_first);
    say_ready();
    while (usleep(20000) == 0) update_statistics();
}
