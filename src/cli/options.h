/* Table-driven getopt_long: one table gives a command its parsing, its complaints and its help. */
#pragma once

#include "core/parse.h"

enum { MOST_OPTIONS = 96 };

typedef struct {
    const char *name;         /* "imgconv generate" */
    const char *introduction; /* the help above the options */
    /* A row without a name is a heading in the help. The table ends with a row without `help`. */
    const Option *options;
    const char *closing; /* the help below them, or NULL */
    /* Gets each option by its long name, and each other argument with a NULL name, in the order given. */
    bool (*take)(void *context, const char *name, const char *value, Error *error);
} Command;

/* False if the command should end now through console_fail. After --help the status is IMGCONV_OK. */
bool options_parse(const Command *command, int argc, char **argv, void *context, Error *error);
