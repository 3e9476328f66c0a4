#include "codec/io/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/memory.h"
#include "imgconv_tool.h"

enum { SLOT_FREE, SLOT_CREATING, SLOT_LIVE };
enum { NAME_ATTEMPTS = 1000 };

/* Slots are reused and never freed, so a handler may walk them while other threads work. */
struct Temporary {
    Temporary *next;
    atomic_int state;
    char path[PATH_MAX];
};

static _Atomic(Temporary *) slots;
static atomic_bool stopping;
static atomic_uint serial;

static Temporary *claim_slot(Error *error) {
    for (Temporary *slot = atomic_load(&slots); slot; slot = slot->next) {
        int expected = SLOT_FREE;
        if (atomic_compare_exchange_strong(&slot->state, &expected, SLOT_CREATING)) {
            return slot;
        }
    }
    Temporary *slot = allocate(1, sizeof *slot, error);
    if (slot) {
        atomic_init(&slot->state, SLOT_CREATING);
        slot->next = atomic_load(&slots);
        while (!atomic_compare_exchange_weak(&slots, &slot->next, slot)) {
        }
    }
    return slot;
}

static int create_beside(const char *target, mode_t mode, char path[PATH_MAX]) {
    if (atomic_load(&stopping)) {
        errno = EINTR;
        return -1;
    }
    const char *slash = strrchr(target, '/');
    const int folder_length = slash ? (int)(slash + 1 - target) : 0;
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        if (snprintf(path, PATH_MAX, "%.*s.imgconv-%d-%u.tmp", folder_length, target, (int)getpid(),
                     atomic_fetch_add(&serial, 1)) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        const int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST) {
            return descriptor;
        }
    }
    return -1;
}

Temporary *temporary_create(const char *target, mode_t mode, int *descriptor, Error *error) {
    /* A handler waits for slots that are being created, so it must not run on this thread meanwhile. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    Temporary *slot = claim_slot(error);
    if (slot) {
        *descriptor = create_beside(target, mode, slot->path);
        const int cause = errno;
        atomic_store(&slot->state, *descriptor >= 0 ? SLOT_LIVE : SLOT_FREE);
        if (*descriptor < 0) {
            error_set(error, IMGCONV_FAILED, "cannot create: %s",
                      cause == ENOENT ? "its folder does not exist" : strerror(cause));
            slot = NULL;
        }
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return slot;
}

const char *temporary_path(const Temporary *temporary) {
    return temporary->path;
}

void temporary_remove(Temporary *temporary) {
    unlink(temporary->path);
    atomic_store(&temporary->state, SLOT_FREE);
}

void tool_remove_temporaries(void) {
    atomic_store(&stopping, true);
    for (Temporary *slot = atomic_load(&slots); slot; slot = slot->next) {
        while (atomic_load(&slot->state) == SLOT_CREATING) {
        }
        if (atomic_load(&slot->state) == SLOT_LIVE) {
            unlink(slot->path);
        }
    }
}
