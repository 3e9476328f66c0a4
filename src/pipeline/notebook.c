#include "pipeline/notebook.h"

#include <string.h>

static uint64_t hash_of(const char *text) {
    uint64_t hash = 0;
    for (const char *c = text; *c; c++) {
        hash = hash * 1099511628211u + (unsigned char)*c;
    }
    return hash;
}

void notebook_hold(Notebook *notebook) {
    pthread_mutex_lock(&notebook->lock);
    notebook->holds++;
    pthread_mutex_unlock(&notebook->lock);
}

/* Whoever has the last hold delivers, and keeps it meanwhile, so that notes added by then join the queue. */
void notebook_release(Notebook *notebook) {
    pthread_mutex_lock(&notebook->lock);
    while (notebook->holds == 1 && notebook->waiting.size > 0) {
        Buffer texts = notebook->waiting;
        notebook->waiting = (Buffer){0};
        for (size_t at = 0; at < texts.size; at += strlen((char *)texts.data + at) + 1) {
            const Notes listener = notebook->listener;
            pthread_mutex_unlock(&notebook->lock);
            note(&listener, "%s", (char *)texts.data + at);
            pthread_mutex_lock(&notebook->lock);
        }
        buffer_free(&texts);
    }
    notebook->holds--;
    pthread_mutex_unlock(&notebook->lock);
}

void notebook_add(void *context, const char *text) {
    Notebook *notebook = context;
    const uint64_t hash = hash_of(text);
    pthread_mutex_lock(&notebook->lock);
    notebook->holds++;
    bool said = false;
    for (size_t i = 0; i < MIN(notebook->count, REMEMBERED_NOTES); i++) {
        said = said || notebook->hashes[i] == hash;
    }
    Error ignored; /* without memory for it, the note is left for the next time that it comes up */
    if (!said && buffer_append(&notebook->waiting, text, strlen(text) + 1, &ignored)) {
        notebook->hashes[notebook->count++ % REMEMBERED_NOTES] = hash;
    }
    pthread_mutex_unlock(&notebook->lock);
    notebook_release(notebook);
}

void notebook_silence(Notebook *notebook) {
    pthread_mutex_lock(&notebook->lock);
    notebook->listener = (Notes){0};
    pthread_mutex_unlock(&notebook->lock);
}
