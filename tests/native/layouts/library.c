/* A library whose functions have more than one name. With STUBS, a program that spends its time
   calling it; with CALLER, one that calls it once. */
#include <time.h>
#include <unistd.h>

void api(void);
void nothing(void);

#if defined(STUBS)
int main(void) {
    while (clock() < CLOCKS_PER_SEC / 5) {
        for (int round = 0; round < 100000; round++) nothing();
    }
    return 0;
}
#elif defined(CALLER)
int main(void) {
    api();
    return 0;
}
#else
static volatile long sink;

void nothing(void) {}

__attribute__((noipa)) static void implementation(void) { sink += getppid(); }

extern void alias(void) __attribute__((weak, alias("implementation")));

__attribute__((symver("api@@V2"))) void api_2(void) {
    alias();
    sink++;
}
#endif
