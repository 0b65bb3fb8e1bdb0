/* A function that the linker drops. Its debug information stays, and claims the lowest addresses. */
__attribute__((always_inline)) static inline void padding(void) { __asm__ volatile(".skip 65536"); }

void dead(void) { padding(); }
