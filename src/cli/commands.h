/* Each command takes the arguments from its own name on and returns the exit status. */
#pragma once

#include <stdbool.h>

bool is_subcommand(const char *word);

int filter_command(int argc, char **argv);
int selftest_command(int argc, char **argv);
int bench_command(int argc, char **argv);
int model_command(int argc, char **argv);
int generate_command(int argc, char **argv);
int info_command(int argc, char **argv);
