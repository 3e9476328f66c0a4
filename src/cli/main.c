#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "core/memory.h"
#include "imgconv_tool.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} subcommands[] = {
    {"selftest", selftest_command}, {"bench", bench_command}, {"model", model_command},
    {"generate", generate_command}, {"info", info_command},
};

bool is_subcommand(const char *word) {
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        found = found || strcmp(word, subcommands[i].name) == 0;
    }
    return found;
}

static void clean_up_and_die(int number) {
    tool_remove_temporaries();
    signal(number, SIG_DFL);
    raise(number);
}

static void handle_signals(void) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU};
    struct sigaction action = {.sa_handler = clean_up_and_die}, old;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        /* nohup and the like ask for a signal to be ignored. */
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) {
            sigaction(fatal[i], &action, NULL);
        }
    }
    /* These two become write errors, which are reported and cleaned up like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* A file that we open must not take the place of a closed standard stream. A socket that is connected to
 * nothing fails every read and write, as the closed stream would, and cannot be reopened as /dev/stdout. */
static void fill_closed_descriptors(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 && socket(AF_UNIX, SOCK_STREAM, 0) < 0) {
            _exit(IMGCONV_FAILED);
        }
    }
}

static int run(int argc, char **argv) {
    const char *first = argc > 1 ? argv[1] : "";
    Guess guess = {first, .length = strlen(first)};
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (strcmp(first, subcommands[i].name) == 0) {
            return subcommands[i].run(argc - 1, argv + 1);
        }
        guess_offer(&guess, subcommands[i].name);
    }
    if (guess.name && !strpbrk(first, "./") && access(first, F_OK) != 0 && *first != '-') {
        console_say("there is no file or command %s; did you mean 'imgconv %s'?", first, guess.name);
        return IMGCONV_BAD_CALL;
    }
    return filter_command(argc, argv);
}

int main(int argc, char **argv) {
    fill_closed_descriptors();
    handle_signals();
    /* CUDA starts and exits about a fifth sooner with one work queue than with its usual eight. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 0);
    const int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        console_say("standard output: cannot write: %s", strerror(errno ? errno : EIO));
        return status ? status : IMGCONV_FAILED;
    }
    return status;
}
