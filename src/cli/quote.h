/* Writing users' text so that it stays text. */
#pragma once

#include <stdio.h>

/* With its quotes. A byte that is not UTF-8 becomes \udcXX, which Python's os.fsencode turns back. */
void write_json_text(FILE *file, const char *text);

/* Quoted where needed. Text that a spreadsheet would run as a formula gets a leading apostrophe. */
void write_csv_text(FILE *file, const char *text);
