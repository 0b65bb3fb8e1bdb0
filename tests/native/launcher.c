/* Runs its argument in its place. Without one, it waits for its input to end. */
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count > 1) execve(arguments[1], arguments + 1, NULL);
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
