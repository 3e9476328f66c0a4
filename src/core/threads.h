/* Running one function on several threads, in a process that may fork. */
#pragma once

#include <stdint.h>

#include "core/error.h"

/* Calls work(context, i) for every i below `count` and returns when all are done. The caller takes i = 0
 * and pooled threads take the rest; where no thread can be had the caller runs those calls afterwards, so
 * one call must never wait for another to start. Calls may nest. */
void run_in_parallel(int count, void (*work)(void *context, int index), void *context);

/* Shares out `count` numbered items. Each thread calls the worker once, which takes items until next_item
 * gives -1, as it does once none is left or any worker has failed. `error` gets the first failure. */
typedef struct Items Items;
typedef bool Worker(void *context, Items *items, Error *error);
bool share_items(int threads, int64_t count, Worker *worker, void *context, Error *error);
int64_t next_item(Items *items);

/* A lock for rare, process-wide work. fork() waits for it, so a child never finds that work half done. */
void process_lock(void);
void process_unlock(void);

/* How many forks lie between this process and the one that loaded the library. */
unsigned fork_count(void);
