/* A warehouse's HTTP service, with a thread for each client. An argument starts its night jobs. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "listen.h"

#define NOINLINE __attribute__((noinline))
enum { PAGE = 48 << 10, LABEL = 32 << 10, MOST_REQUESTS = 25000 };

static pthread_mutex_t shelf_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t dock_lock = PTHREAD_MUTEX_INITIALIZER;
static int on_shelves = 900, on_dock = 100, cured;
static atomic_int requests;

NOINLINE void restock_shelves(void) {
    pthread_mutex_lock(&dock_lock);
    usleep(50000); /* The scanner confirms the pallet. */
    pthread_mutex_lock(&shelf_lock);
    on_dock--;
    on_shelves++;
    pthread_mutex_unlock(&shelf_lock);
    pthread_mutex_unlock(&dock_lock);
}

NOINLINE void stage_returns(void) {
    pthread_mutex_lock(&shelf_lock);
    usleep(50000);
    pthread_mutex_lock(&dock_lock);
    on_shelves--;
    on_dock++;
    pthread_mutex_unlock(&dock_lock);
    pthread_mutex_unlock(&shelf_lock);
}

static void *night_job(void *inbound) {
    for (int pallet = 0; pallet < 100; pallet++) {
        if (inbound)
            restock_shelves();
        else
            stage_returns();
    }
    return NULL;
}

NOINLINE char *layout_slip(int parcel) {
    char *page = malloc(PAGE);
    if (!page)
        err(1, "malloc");
    memset(page, ' ', PAGE);
    snprintf(page, PAGE, "Parcel %d, aisle %d", parcel, parcel % 31);
    return page;
}

NOINLINE char *draw_barcode(int parcel) {
    char *bitmap = malloc(LABEL);
    if (!bitmap)
        err(1, "malloc");
    for (int row = 0; row < LABEL / 256; row++)
        memset(bitmap + row * 256, parcel >> row % 16 & 1 ? '#' : '.', 256);
    return bitmap;
}

static void *serve_client(void *argument) {
    int fd = (intptr_t)argument;
    char request[2048] = "";
    while (read(fd, request, sizeof request) > 0) {
        int parcel = ++requests;
        if (parcel > MOST_REQUESTS)
            exit(0);
        char *slip = layout_slip(parcel);
        char *label = strncmp(request, "GET /print", 10) ? NULL : draw_barcode(parcel);
        dprintf(fd, "HTTP/1.1 200 OK\r\nContent-Length: 64\r\n\r\n%-32.32s%-32.32s", slip,
                label ? label : "");
        free(slip);
        if (cured)
            free(label);
    }
    close(fd);
    return NULL;
}

static void spawn(void *(*work)(void *), intptr_t argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, (void *)argument))
        errx(1, "no thread");
    pthread_detach(thread);
}

int main(int argc, char **argv) {
    (void)argv;
    alarm(120);
    cured = getenv("CURED") && *getenv("CURED");
    if (argc > 1) {
        spawn(night_job, 0);
        spawn(night_job, 1);
    }
    for (int listener = listen_on_port(), fd; (fd = accept(listener, NULL, NULL)) >= 0;)
        spawn(serve_client, fd);
    err(1, "accept");
}
