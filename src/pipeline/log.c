#include "pipeline/log.h"

#include <string.h>

static uint64_t hash_of(const char *text) {
    uint64_t hash = 0;
    for (const char *c = text; *c; c++) {
        hash = hash * 1099511628211u + (unsigned char)*c;
    }
    return hash;
}

void log_hold(Log *log) {
    pthread_mutex_lock(&log->lock);
    log->holds++;
    pthread_mutex_unlock(&log->lock);
}

/* The thread with the last hold passes the notes on. It keeps its hold meanwhile, so that new notes wait. */
void log_release(Log *log) {
    pthread_mutex_lock(&log->lock);
    while (log->holds == 1 && log->waiting.size > 0) {
        Buffer texts = log->waiting;
        log->waiting = (Buffer){0};
        for (size_t at = 0; at < texts.size; at += strlen((char *)texts.data + at) + 1) {
            const Notes listener = log->listener;
            pthread_mutex_unlock(&log->lock);
            note(&listener, "%s", (char *)texts.data + at);
            pthread_mutex_lock(&log->lock);
        }
        buffer_free(&texts);
    }
    log->holds--;
    pthread_mutex_unlock(&log->lock);
}

void log_add(void *context, const char *text) {
    Log *log = context;
    const uint64_t hash = hash_of(text);
    pthread_mutex_lock(&log->lock);
    log->holds++;
    bool said = false;
    for (size_t i = 0; i < MIN(log->count, REMEMBERED_NOTES); i++) {
        said = said || log->hashes[i] == hash;
    }
    /* Without memory for it, the note is left for the next time that it comes up. */
    if (!said && buffer_append(&log->waiting, text, strlen(text) + 1, NULL)) {
        log->hashes[log->count++ % REMEMBERED_NOTES] = hash;
    }
    pthread_mutex_unlock(&log->lock);
    log_release(log);
}

void log_silence(Log *log) {
    pthread_mutex_lock(&log->lock);
    log->listener = (Notes){0};
    pthread_mutex_unlock(&log->lock);
}
