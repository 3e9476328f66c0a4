/* Optional libraries are loaded on first use, so a job that does not need one never pays for it. */
#pragma once

#include "core/error.h"

typedef struct {
    const char *name;
    void *pointer; /* address of the function pointer to fill */
} Symbol;

/* Loads a library for the life of the process and resolves every symbol. `sonames` lists, between spaces, the
 * versions that have the same interface; the first that is installed is taken. Call it under pthread_once. */
bool dynlib_load(const char *sonames, const Symbol *symbols, size_t count, Error *error);
