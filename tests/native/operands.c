/* Static probes with each form of argument that compilers emit. It prints what they should read. */
#include <stdio.h>

/* A no-op, and a note that says where that is and where its arguments are. */
#define NOTE(name, operands)                                      \
    "1: nop\n"                                                    \
    ".pushsection .note.stapsdt, \"\", @note\n"                   \
    ".balign 4\n.long 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"        \
    "2: .quad 1b, 0, 0\n.asciz \"forms\", \"" name "\", \"" operands "\"\n" \
    "3: .balign 4\n.popsection"

/* With known values in the registers, and an operand that is written out. */
#ifdef __x86_64__
#define GIVEN(operand, expected)                                                          \
    do {                                                                                  \
        __asm__ volatile("mov %%rax, %%r9\n" NOTE("integer", operand)                     \
                         :                                                                \
                         : "a"(0x1122334455668899), "b"(&table[2]), "c"(2L), "S"(-3L)     \
                         : "r9", "memory");                                               \
        printf("%ld\n", (long)(expected));                                                \
    } while (0)
#else
#define GIVEN(operand, expected)                                                      \
    do {                                                                              \
        __asm__ volatile("mov x9, %0\nmov x10, %1\nmov x11, 2\nmov x12, -3\n"         \
                         "adrp x13, table\n" NOTE("integer", operand)                 \
                         :                                                            \
                         : "r"(0x1122334455668899), "r"(&table[2])                    \
                         : "x9", "x10", "x11", "x12", "x13", "memory");               \
        printf("%ld\n", (long)(expected));                                            \
    } while (0)
#endif

/* With the operand that the compiler chooses, under the constraints of sys/sdt.h. */
#define CHOSEN(size, value)                                                    \
    do {                                                                       \
        __asm__ volatile(NOTE("integer", size "@%0")::"nor"(value) : "memory"); \
        printf("%ld\n", (long)(value));                                        \
    } while (0)

int table[8] = {10, -11, 12, 13, -14, 15, 16, 17};
double ratio = 2.5;
__thread long own[3] = {70, -71, 72};
__thread _Alignas(64) char zeroed[5];

int main(int count, char **arguments) {
    static short calls;
    long local[4] = {count, -2, 3, arguments[0][0]};
    /* A probe cannot wait for a page to be read in. */
    *(volatile int *)table = 10;
    *(volatile double *)&ratio = 2.5;
    calls -= (short)count;
    zeroed[4] = 9;

#ifdef __x86_64__
    GIVEN("8@%%rax", 0x1122334455668899);
    GIVEN("-4@%%eax", 0x55668899);
    GIVEN("-2@%%ax", (short)0x8899);
    GIVEN("1@%%al", 0x99);
    GIVEN("1@%%ah", 0x88);
    GIVEN("-1@%%ah", (signed char)0x88);
    GIVEN("-1@%%sil", -3);
    GIVEN("2@%%r9w", 0x8899);
    GIVEN("8@%%r9d", 0x55668899);
    GIVEN("%%rsi", -3);
    GIVEN("-4@$-5", -5);
    GIVEN("8@$0x7fffffffffffffff", 0x7fffffffffffffff);
    GIVEN("8@$18446744073709551615", -1);
    GIVEN("-8@$-9223372036854775808", -0x7fffffffffffffff - 1);
    GIVEN("-4@(%%rbx)", 12);
    GIVEN("-4@-4(%%rbx)", -11);
    GIVEN("-4@0x10(%%rbx)", 16);
    GIVEN("-4@-0x8(%%rbx)", 10);
    GIVEN("-4@(%%rbx,%%rcx,4)", -14);
    GIVEN("-4@2(%%rbx,%%rcx)", 13);
    GIVEN("-4@16(%%rbx,%%rsi,4)", 13);
    GIVEN("-4@table(%%rip)", 10);
    GIVEN("-4@4+table(%%rip)", -11);
    GIVEN("-4@table+20(%%rip)", 15);
    GIVEN("-4@table-4(,%%rcx,8)", 13);
    GIVEN("-4@table+8", 12);
    GIVEN("8@$table+4", &table[1]);
    GIVEN("-8@%%fs:own@tpoff", 70);
    GIVEN("-8@%%fs:8+own@tpoff", -71);
    GIVEN("-8@%%fs:own@TPOFF(,%%rcx,8)", 72);
    GIVEN("1@%%fs:zeroed@tpoff+4", 9);
#else
    GIVEN("8@x9", 0x1122334455668899);
    GIVEN("-4@w9", 0x55668899);
    GIVEN("-2@x9", (short)0x8899);
    GIVEN("8@w9", 0x55668899);
    GIVEN("x12", -3);
    GIVEN("8@xzr", 0);
    GIVEN("-4@-5", -5);
    GIVEN("8@0x7fffffffffffffff", 0x7fffffffffffffff);
    GIVEN("-4@[x10]", 12);
    GIVEN("-4@[x10, -4]", -11);
    GIVEN("-4@[x10, #16]", 16);
    GIVEN("-4@[x10, x11, lsl 2]", -14);
    GIVEN("-1@[x10, x12]", -1);
    GIVEN("-2@[x10, w12, sxtw 1]", 0);
    GIVEN("-4@[x13, #:lo12:table]", 10);
#endif

    CHOSEN("-4", table[4]);
    CHOSEN("-4", table[count]);
    CHOSEN("-2", calls);
    CHOSEN("-8", own[1]);
    CHOSEN("-8", own[count]);
    CHOSEN("-8", local[count]);
    CHOSEN("8", &table[3]);

#ifdef __x86_64__
    __asm__ volatile(NOTE("float", "8f@ratio(%%rip) 4f@%0")::"r"(0xbfc00000) : "memory");
    __asm__ volatile(NOTE("unreadable", "8f@%%xmm0 8@.LC0(%%rip) -4@$7")::);
#else
    __asm__ volatile(NOTE("float", "8f@%0 4f@%1")::"m"(ratio), "r"(0xbfc00000) : "memory");
    __asm__ volatile(NOTE("unreadable", "8f@d0 8@[x0, #:lo12:.LC0] -4@7")::);
#endif
    return 0;
}
