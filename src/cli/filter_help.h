/* The main command's options and help. */
#ifndef CLI_FILTER_HELP_H
#define CLI_FILTER_HELP_H

#include "cli/options.h"

extern const char filter_introduction[], filter_closing[];
extern const Option filter_options[];

#endif
