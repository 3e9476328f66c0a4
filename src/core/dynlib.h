/* Optional libraries are loaded on first use, so a job that does not need one never pays for it. */
#pragma once

#include "core/error.h"

typedef struct {
    const char *name;
    void *pointer; /* address of the function pointer to fill */
} Symbol;

/* Loads `soname` for the life of the process and resolves every symbol. Call it under pthread_once. */
bool dynlib_load(const char *soname, const Symbol *symbols, size_t count, Error *error);
