/* Another team's video job, which computes on four threads for a minute. */
#include <pthread.h>
#include <time.h>

#include "listen.h"

static void *encode_frames(void *end) {
    volatile unsigned pixel = 1;
    while (time(NULL) < *(time_t *)end)
        for (unsigned i = 0; i < 1000000; i++)
            pixel = pixel * 31 + i;
    return NULL;
}

int main(void) {
    time_t end = time(NULL) + 60;
    pthread_t threads[4];
    listen_on_port();
    for (int i = 0; i < 4; i++)
        if (pthread_create(&threads[i], NULL, encode_frames, &end))
            errx(1, "no thread");
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
