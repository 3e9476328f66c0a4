#include "cli/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/image.h"
#include "core/memory.h"
#include "imgconv_tool.h"

enum { HELP_WIDTH = 50, FIRST_CODE = 256, HELP_COLUMN = 30 };

bool set_flag(const CommandOption *option, const char *value, Error *error) {
    (void)value, (void)error;
    return *(bool *)option->target = true;
}

bool set_text(const CommandOption *option, const char *value, Error *error) {
    (void)error;
    *(const char **)option->target = value;
    return true;
}

bool set_int(const CommandOption *option, const char *value, Error *error) {
    return parse_int(option->name, value, option->low, option->high, option->target, error);
}

bool set_size(const CommandOption *option, const char *value, Error *error) {
    Size *size = option->target;
    return parse_size(option->name, value, MAX_SIDE, &size->width, &size->height, error);
}

bool set_on_job(const CommandOption *option, const char *value, Error *error) {
    return imgconv_set(option->target, option->name, value, error) == IMGCONV_OK;
}

static bool take_list(const CommandOption *option, const char *list, Error *error) {
    char *copy = copy_text(list, error), *rest = copy;
    bool taken = copy != NULL;
    while (taken && rest) {
        taken = option->set_each(option, strsep(&rest, ","), error);
    }
    free(copy);
    return taken;
}

static bool take_operand(const Command *command, const char *word, Error *error) {
    return command->refusal ? FAIL_CALL(error, command->refusal, word)
                            : command->operand.set(&command->operand, word, error);
}

static void print_help(const Command *command) {
    fputs(command->introduction, stdout);
    for (const CommandOption *option = command->options; option->help; option++) {
        if (!option->name) {
            printf("\n%s\n", option->help);
            continue;
        }
        int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        column += printf("--%s%s%s", option->name, option->argument ? " " : "",
                         option->argument ? option->argument : "");
        if (column > HELP_COLUMN - 2) {
            column = printf("\n") - 1;
        }
        for (const char *line = option->help; *line; column = 0) {
            int length = (int)strcspn(line, "\n");
            const char *space = length > HELP_WIDTH ? memrchr(line, ' ', HELP_WIDTH + 1) : NULL;
            length = space ? (int)(space - line) : length;
            printf("%*s%.*s\n", HELP_COLUMN - column, "", length, line);
            line += length + (line[length] != '\0');
        }
    }
    printf("  -h, %-*s%s\n%s", HELP_COLUMN - 6, "--help", "show this help",
           command->closing ? command->closing : "");
}

static bool complain_unknown(const Command *command, const char *word, Error *error) {
    const char *typed = word + strspn(word, "-");
    Guess guess = {typed, .length = strcspn(typed, "=")};
    const int shown = (int)(typed - word) + (int)guess.length;
    char longer[256] = ""; /* the options that begin with what was typed */
    guess_offer(&guess, "help");
    for (const CommandOption *option = command->options; option->help && guess.length > 1; option++) {
        if (option->name && strncmp(option->name, typed, guess.length) == 0) {
            append_text(longer, sizeof longer, "%s--%s", *longer ? " or " : "", option->name);
        } else if (option->name) {
            guess_offer(&guess, option->name);
        }
    }
    if (tool_has_kernel(typed)) {
        return FAIL_CALL(error, "unknown option %s; for the built-in kernel, say -k %s", word, typed);
    }
    return *longer || guess.name ? FAIL_CALL(error, "unknown option %.*s; did you mean %s%s?", shown, word,
                                             *longer ? longer : "--", *longer ? "" : guess.name)
                                 : FAIL_CALL(error, "unknown option %.*s; '%s --help' lists the options",
                                             shown, word, command->name);
}

static const CommandOption *option_for(const Command *command, int code) {
    if (code >= FIRST_CODE) {
        return &command->options[code - FIRST_CODE];
    }
    const CommandOption *option = command->options;
    while (option->help && !(code && option->letter == code)) {
        option++;
    }
    return option->help ? option : NULL;
}

/* getopt reads "-blur" as "-b lur", which would earn a puzzling complaint. */
static bool is_long_name_with_one_dash(const Command *command, const char *word) {
    bool found = false;
    for (const CommandOption *option = command->options; option->help && word[0] == '-'; option++) {
        found = found || (option->name && strcmp(word + 1, option->name) == 0);
    }
    return found;
}

static bool take_code(const Command *command, int code, const char *word, Error *error) {
    const CommandOption *option = option_for(command, code == '?' || code == ':' ? optopt : code);
    if (code == 1) {
        return take_operand(command, optarg, error);
    }
    if (is_long_name_with_one_dash(command, word) || !option) {
        return complain_unknown(command, word, error);
    }
    if (code == '?') {
        return FAIL_CALL(error, "--%s takes no value", option->name);
    }
    if (code == ':' || (option->argument && strncmp(optarg, "--", 2) == 0 && optarg[2])) {
        return FAIL_CALL(error, "--%s needs a value: --%s %s (%s)", option->name, option->name,
                         option->argument, option->help);
    }
    return option->set_each ? take_list(option, optarg, error)
                            : option->set(option, option->argument ? optarg : NULL, error);
}

bool options_parse(const Command *command, int argc, char **argv, Error *error) {
    struct option names[MOST_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * MOST_OPTIONS + 4] = "-:h"; /* in order, and no messages from getopt */
    size_t name_count = 1, letter_count = strlen(letters);
    for (int i = 0; i < MOST_OPTIONS && command->options[i].help; i++) {
        const CommandOption *option = &command->options[i];
        if (option->name) {
            names[name_count++] =
                (struct option){option->name, option->argument != NULL, NULL, FIRST_CODE + i};
        }
        if (option->letter) {
            letters[letter_count++] = option->letter;
        }
        if (option->letter && option->argument) {
            letters[letter_count++] = ':';
        }
    }
    bool going = true;
    while (going && optind < argc) {
        const char *word = argv[optind];
        if (strcmp(word, "-") == 0) { /* musl's getopt would stop at a lone dash */
            going = take_operand(command, argv[optind++], error);
            continue;
        }
        const int code = getopt_long(argc, argv, letters, names, NULL);
        if (code == -1) {
            break;
        }
        if (code == 'h') {
            print_help(command);
            *error = (Error){IMGCONV_OK, ""};
            return false;
        }
        going = take_code(command, code, word, error);
    }
    for (int i = optind; going && i < argc; i++) {
        going = take_operand(command, argv[i], error);
    }
    return going;
}
