/* A codec library that is loaded when a job first needs it, and may be missing. */
#pragma once

#include "core/dynlib.h"
#include "core/memory.h"

typedef struct {
    const char *name;
    const char *soname; /* or several, as for dynlib_load; NULL if the build did not have its header */
    const Symbol *symbols;
    size_t symbol_count;
    void (*prepare)(void); /* runs once after loading; may be NULL */
    _Atomic bool tried;
    bool loaded;
    Error failure; /* why it is not loaded */
} Library;

/* Defines `library`, and `api` with a pointer for each function that the list FUNCTIONS(X) names. */
#define DEFINE_LIBRARY(library_name, library_soname, FUNCTIONS, prepare_function)                            \
    static struct { FUNCTIONS(LIBRARY_POINTER) } api;                                                        \
    DESCRIBE_LIBRARY(library_name, library_soname, FUNCTIONS, prepare_function)

/* The same, where `api` is defined already. */
#define DESCRIBE_LIBRARY(library_name, library_soname, FUNCTIONS, prepare_function)                          \
    static const Symbol symbols[] = {FUNCTIONS(LIBRARY_SYMBOL)};                                             \
    static Library library = {.name = (library_name),                                                        \
                              .soname = (library_soname),                                                    \
                              .symbols = symbols,                                                            \
                              .symbol_count = COUNT_OF(symbols),                                             \
                              .prepare = (prepare_function)}
#define LIBRARY_POINTER(function) __typeof__(function) *(function);
#define LIBRARY_SYMBOL(function) {#function, &api.function},

#define DEFINE_ABSENT_LIBRARY(library_name) static Library library = {.name = (library_name)}

#define AS_TEXT(macro) AS_TEXT_UNEXPANDED(macro)
#define AS_TEXT_UNEXPANDED(text) #text

/* Safe from any thread. Libraries whose names are in the variable IMGCONV_WITHOUT count as missing. */
bool library_load(Library *library);

/* Its name, or else `without` and why it is missing. */
void library_describe(Library *library, const char *without, char *text, size_t size);
