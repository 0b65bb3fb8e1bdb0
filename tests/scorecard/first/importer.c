/* Imports records, and syncs the file after each one. */
#include "common.h"

static void validate_record(void) { WORK(0.005); }

static void commit_record(int file, long number) {
    static const char record[16384] = "record";
    if (pwrite(file, record, sizeof record, number % 512 * sizeof record) < 0) abort();
    if (fsync(file) != 0) abort();
}

static void import_batch(int file) {
    for (long number = 0; number < 1000; number++) {
        validate_record();
        commit_record(file, number);
    }
}

int main(void) {
    start_up();
    int file = open("records", O_WRONLY | O_CREAT, 0600);
    say_ready();
    for (;;) import_batch(file);
}
