/* Messages and the progress bar, both on standard error. Safe from any thread. */
#pragma once

#include "core/error.h"

/* One line, "imgconv: ...". Control characters, which a file name may hold, are shown as '?'. */
void console_say(const char *format, ...) PRINTF_LIKE(1);

/* Returns the exit status, and says the message unless that is IMGCONV_OK. */
int console_fail(const Error *error);

/* For imgconv_new and the other library calls that hand out lines. */
void console_note(void *unused, const char *text);
void console_table_line(void *unused, const char *line); /* to standard error */
void console_print_line(void *unused, const char *line); /* on standard output */

/* Drawn only on a terminal. `unit` is plural: "files". */
void progress_begin(size_t total, const char *unit);
void progress_pause(void); /* until the next step, to make way for standard output */
void progress_step(void);
void progress_end(void);

/* Serves as the on_progress of a single file, after progress_begin with a total of 0. It shows nothing in the
 * first second. Call it only if standard error is a terminal. */
void progress_show(const char *unit, size_t done, size_t total);
