/* Passes a job's notes to its listener: each text once, one at a time, and with no lock held, so that the
 * listener may call the job. */
#pragma once

#include <pthread.h>

#include "core/memory.h"

enum { REMEMBERED_NOTES = 64 };

typedef struct {
    Notes listener;
    pthread_mutex_t lock;
    uint64_t hashes[REMEMBERED_NOTES];
    size_t count;
    Buffer waiting; /* terminated texts */
    int holds;      /* while there is one, notes wait */
} Notebook;

/* The function of a Notes whose context is a Notebook. */
void notebook_add(void *context, const char *text);

/* Notes wait between these two, for a caller who holds a lock of its own. */
void notebook_hold(Notebook *notebook);
void notebook_release(Notebook *notebook);

/* The listener hears nothing more. */
void notebook_silence(Notebook *notebook);
