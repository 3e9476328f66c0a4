/* Passes a job's notes to its listener: each text once, one at a time, and with no lock held, so that the
 * listener may call the job. */
#pragma once

#include <pthread.h>

#include "core/memory.h"

enum { REMEMBERED_NOTES = 64 };

typedef struct {
    Notes listener;
    pthread_mutex_t lock;
    uint64_t hashes[REMEMBERED_NOTES]; /* the hashes of the latest texts, in a ring */
    size_t count;                      /* how many texts have been added */
    Buffer waiting;                    /* texts not yet passed on, each with its NUL */
    int holds;                         /* notes wait while this is not 0 */
} Log;

/* Serves as the function of a Notes, whose context is then the Log. */
void log_add(void *context, const char *text);

/* Notes wait between these two, for a caller who holds a lock of its own. */
void log_hold(Log *log);
void log_release(Log *log);

/* Drops all further notes. */
void log_silence(Log *log);
