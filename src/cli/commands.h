/* Each command takes the arguments from its own name on and returns the exit status. */
#pragma once

int filter_command(int argc, char **argv);
int selftest_command(int argc, char **argv);
int bench_command(int argc, char **argv);
int model_command(int argc, char **argv);
int generate_command(int argc, char **argv);
int info_command(int argc, char **argv);
