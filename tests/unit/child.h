/* Running part of a test in a child process, where a crash or a hang is only a failure. */
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static inline bool passes_in_child(void (*part)(void *context), void *context) {
    enum { PATIENCE_SECONDS = 120 };
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        part(context);
        fflush(stdout);
        _exit(check_state.current_failed);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}
