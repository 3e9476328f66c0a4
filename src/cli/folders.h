/* Searching folders for images. */
#pragma once

#include <sys/stat.h>

#include "cli/tasks.h"

enum { MOST_PASSED_KINDS = 12, KIND_SIZE = 32, PASSED_TEXT_SIZE = 512 };

/* Start from {0}, but for the first two. */
typedef struct {
    bool recursive;
    struct stat output; /* the folder that is never searched; st_ino is 0 for none */

    struct {
        char kind[KIND_SIZE];
        size_t count;
    } passed[MOST_PASSED_KINDS + 1]; /* the last counts all further kinds */
    bool met_output;                 /* among the inputs, so it may hold originals */
    size_t unlisted;                 /* inner folders that could not be read, and were reported */
    size_t unread_pictures;          /* in formats that are not read; the first few get a note each */
} Search;

/* Adds a file, or the images of a folder, sorted by name. */
bool search_add(Search *search, Tasks *tasks, const char *path, Error *error);

/* Gives a note with the number of unread pictures, if not all of them were named. */
void search_count_unread(const Search *search);

/* "; passed over: 2 .heic, 1 hidden", or "". */
void search_describe_passed(const Search *search, char *text, size_t size);

/* Adds the names in a file ("-" is standard input), each ended by `separator`. */
bool search_add_list(Search *search, Tasks *tasks, const char *list, char separator, Error *error);
