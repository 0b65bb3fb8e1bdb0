/* Mixes audio in small steps, and needs a tenth of a CPU or so. */
#include "common.h"

static void mix_channels(void) { WORK(2); }

int main(void) {
    start_up();
    say_ready();
    while (usleep(15000) == 0) mix_channels();
}
