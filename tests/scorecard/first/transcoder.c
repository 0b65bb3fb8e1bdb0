/* A neighbour with six busy threads. */
#include "common.h"

static void *encode_frames(void *unused) {
    for (;;) WORK(10);
    return unused;
}

int main(void) {
    start_up();
    for (int i = 0; i < 5; i++) start_thread(encode_frames, NULL);
    encode_frames(NULL);
}
