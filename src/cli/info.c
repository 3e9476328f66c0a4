#include <stdio.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "imgconv_tool.h"

int info_command(int argc, char **argv) {
    static const CommandOption options[] = {{0}};
    static const Command command = {
        "imgconv info",
        "Usage: imgconv info\n\n"
        "Lists the processors, formats and built-in kernels that can be used here.\n\n",
        options, .refusal = "info takes no arguments; to describe a job, run 'imgconv %s FILTER --explain'"};
    Error error;
    if (!options_parse(&command, argc, argv, &error)) {
        return console_fail(&error);
    }
    puts("imgconv " IMGCONV_VERSION);
    tool_describe_build(console_print_line, NULL);
    return IMGCONV_OK;
}
