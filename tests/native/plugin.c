/* A library to load late. It is built twice, with a different name for WORK. */
#include <unistd.h>

__attribute__((noinline)) static void WORK(long calls) {
    while (calls-- > 0) getppid();
}

void plugin_main(long calls) { WORK(calls); }
