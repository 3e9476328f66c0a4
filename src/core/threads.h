/* Running one function on several threads, in a process that may fork. */
#pragma once

/* Calls work(context, i) for every i below `count` and returns when all are done. The caller takes i = 0
 * and pooled threads take the rest; where no thread can be had the caller runs those calls afterwards, so
 * one call must never wait for another to start. Calls may nest. */
void run_in_parallel(int count, void (*work)(void *context, int index), void *context);

/* A lock for rare, process-wide work. fork() waits for it, so a child never finds that work half done. */
void process_lock(void);
void process_unlock(void);

/* How many forks lie between this process and the one that loaded the library. */
unsigned fork_count(void);
