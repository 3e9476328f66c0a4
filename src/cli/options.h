/* Table-driven getopt_long: one table gives a command its parsing, its complaints and its help. */
#pragma once

#include "core/parse.h"

enum { MOST_OPTIONS = 96 };

typedef struct CommandOption CommandOption;

/* Takes an option's value, which is NULL for a flag. */
typedef bool Setter(const CommandOption *option, const char *value, Error *error);

struct CommandOption {
    const char *name;     /* NULL for a heading in the help */
    char letter;          /* or 0 */
    const char *argument; /* or NULL */
    const char *help;
    Setter *set;
    void *target;
    int low, high;
    Setter *set_each; /* in place of `set`, for a list: it gets each of the values between commas */
};

Setter set_flag;   /* the target is a bool */
Setter set_text;   /* a const char * */
Setter set_int;    /* an int, from `low` to `high` */
Setter set_size;   /* a Size, of up to MAX_SIDE */
Setter set_on_job; /* an imgconv_job, which knows the option by the same name */

typedef struct {
    const char *name;             /* "imgconv generate" */
    const char *introduction;     /* the help above the options */
    const CommandOption *options; /* the last row has no `help` */
    const char *closing;          /* the help below them, or NULL */
    CommandOption operand;        /* takes each argument that is not an option */
    const char *refusal;          /* or else the message for such an argument, which %s stands for */
} Command;

/* False if the command should end now through console_fail. After --help the status is IMGCONV_OK. */
bool options_parse(const Command *command, int argc, char **argv, Error *error);
