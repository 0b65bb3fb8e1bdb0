#include <pthread.h>
#include <unistd.h>

#include "_cgo_export.h"

static volatile int calls;

void inC(int depth) {
    if (depth > 0)
        inGo(depth);
    else
        getppid();
    calls++;
}

static void *threadMain(void *unused) {
    inGo(1);
    return unused;
}

void fromThread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, threadMain, NULL);
    pthread_join(thread, NULL);
}

void waitInC(void) {
    char byte;
    calls += write(1, "ready\n", 6);
    calls += read(0, &byte, 1);
}
