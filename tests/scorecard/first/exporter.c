/* Writes rows to its output much faster than a compressor can read them. */
#include "common.h"

static unsigned rows[16384];

static void format_rows(void) {
    static unsigned state = 1;
    for (int i = 0; i < 16384; i++) rows[i] = (state = state * 1664525 + 1013904223) >> 12;
}

static void emit_rows(void) {
    if (write(STDOUT_FILENO, rows, sizeof rows) < 0) exit(1);
}

static void export_table(void) {
    format_rows();
    emit_rows();
}

int main(void) {
    start_up();
    fputs("ready\n", stderr);
    for (;;) export_table();
}
