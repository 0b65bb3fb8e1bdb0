/* What the C programs share: time, work, idle pools and a small HTTP server. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile unsigned long sink;

static inline int is_cured(void) {
    const char *value = getenv("CURED");
    return value && *value;
}

/* About a millisecond of work for each unit. A macro, so that it is the caller's own code. */
#define WORK(units)                                          \
    do {                                                     \
        unsigned long hash = sink;                           \
        for (long step = 0; step < (units) * 500000; step++) \
            hash = (hash ^ (hash >> 7)) * 1099511628211 + 1; \
        sink = hash;                                         \
    } while (0)

static inline void start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0) abort();
    pthread_detach(thread);
}

static inline void *await_jobs(void *unused) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t has_jobs = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    for (;;) pthread_cond_wait(&has_jobs, &mutex);
    return unused;
}

/* Starts an idle pool, and limits the program's life. */
static inline void start_up(void) {
    alarm(60);
    signal(SIGPIPE, SIG_IGN);
    for (int i = 0; i < 4; i++) start_thread(await_jobs, NULL);
}

static inline void say_ready(void) {
    puts("ready");
    fflush(stdout);
}

static void (*http_handler)(const char *path);

static inline void *serve_connection(void *argument) {
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n";
    int client = (int)(long)argument;
    char request[2048];
    ssize_t size;
    while ((size = read(client, request, sizeof request - 1)) > 4) {
        request[size] = 0;
        http_handler(request + 4);
        if (write(client, reply, sizeof reply - 1) < 0 || strcasestr(request, ": close")) break;
    }
    close(client);
    return NULL;
}

/* Answers each GET on $PORT after calling the handler, with a thread for each connection. */
static inline int serve_http(void (*handler)(const char *path)) {
    const char *port = getenv("PORT");
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port ? atoi(port) : 0)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 128)) {
        perror("listen");
        return 1;
    }
    http_handler = handler;
    for (long client; (client = accept(listener, NULL, NULL)) >= 0;)
        start_thread(serve_connection, (void *)client);
    return 1;
}
