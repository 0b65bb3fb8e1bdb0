/* Imports meter readings into a file that must survive a power cut. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
enum { BATCH = 200 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

NOINLINE int format_reading(char *line, size_t size, int meter) {
    return snprintf(line, size, "meter-%05d,%.3f,kWh\n", meter, meter * 37 % 9000 / 7.0);
}

NOINLINE void commit_reading(int fd, const char *line, int length, int durable) {
    if (write(fd, line, length) != length || (durable && fsync(fd)))
        err(1, "readings.csv");
}

int main(void) {
    int cured = getenv("CURED") && *getenv("CURED");
    int fd = open("readings.csv", O_WRONLY | O_CREAT | O_APPEND, 0644);
    if (fd < 0)
        err(1, "readings.csv");
    double start = now();
    for (int batch = 1; batch <= 50000 && now() < start + 60; batch++) {
        for (int meter = 1; meter <= BATCH; meter++) {
            char line[64];
            int length = format_reading(line, sizeof line, meter);
            commit_reading(fd, line, length, !cured || meter == BATCH);
        }
        if (batch == 3) {
            printf("ready: %.1f ms\n", (now() - start) / 3 * 1000);
            fflush(stdout);
        }
    }
    return close(fd);
}
