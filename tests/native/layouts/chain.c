/* One call of getppid, under main, outer, rare, cloned, middle and inner. The last two are inlined.
   gcc moves the call of `rare` to a cold part, and specialises `cloned`. */
#include <unistd.h>

static volatile long sink;

struct pair {
    long used, unused;
};

__attribute__((always_inline)) static inline void inner(void) { sink += getppid(); }

__attribute__((always_inline)) static inline void middle(void) {
    inner();
    sink++;
}

__attribute__((noinline)) static void cloned(const struct pair *pair, long constant) {
    middle();
    sink += pair->used * constant;
}

__attribute__((noinline, cold)) void rare(long value) {
    struct pair pair = {value, sink};
    cloned(&pair, 7);
    sink++;
}

__attribute__((noinline)) void outer(long value) {
    for (long round = 0; round < 1000; round++) {
        if (sink == value) {
            rare(round);
            sink += 5000;
        }
        sink++;
    }
}

int main(int count, char **arguments) {
    outer(count);
    return arguments[0] == NULL;
}
