#include "cli/folders.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/console.h"
#include "core/path.h"
#include "imgconv_tool.h"

enum { LONGEST_EXTENSION = 10, MOST_NAMED_PICTURES = 10 };

static void pass_over(Search *search, const char *kind) {
    int i = 0;
    while (i < MOST_PASSED_KINDS && search->passed[i].count > 0 &&
           strcmp(search->passed[i].kind, kind) != 0) {
        i++;
    }
    snprintf(search->passed[i].kind, KIND_SIZE, "%s", i < MOST_PASSED_KINDS ? kind : "of other kinds");
    search->passed[i].count++;
}

static void pass_over_file(Search *search, const char *path) {
    Error cause;
    if (!tool_check_picture_name(path, &cause) && ++search->unread_pictures <= MOST_NAMED_PICTURES) {
        console_say("note: %s is not filtered: %s", path, cause.message);
    }
    const char *extension = path_extension(path);
    char kind[KIND_SIZE] = ".";
    for (size_t i = 0; i < LONGEST_EXTENSION && extension[i]; i++) {
        kind[i + 1] = (char)tolower((unsigned char)extension[i]);
    }
    pass_over(search, *extension ? kind : "without extension");
}

void search_count_unread(const Search *search) {
    if (search->unread_pictures > MOST_NAMED_PICTURES) {
        console_say("note: in all, %zu pictures are not filtered, as their formats are not supported",
                    search->unread_pictures);
    }
}

void search_describe_passed(const Search *search, char *text, size_t size) {
    *text = '\0';
    for (int i = 0; i <= MOST_PASSED_KINDS && search->passed[i].count > 0; i++) {
        const char *kind = search->passed[i].kind, *mark = strchr(kind, '*'); /* where a plural has its s */
        const size_t count = search->passed[i].count;
        mark = *kind == '.' ? NULL : mark;
        append_text(text, size, "%s %zu %.*s%s%s", i ? "," : "; passed over:", count,
                    mark ? (int)(mark - kind) : KIND_SIZE, kind, mark && count > 1 ? "s" : "",
                    mark ? mark + 1 : "");
    }
}

static bool is_output(const Search *search, const char *folder) {
    struct stat status;
    return search->recursive && stat(folder, &status) == 0 && status.st_ino == search->output.st_ino &&
           status.st_dev == search->output.st_dev;
}

static bool is_link(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

static bool add_folder(Search *search, Tasks *tasks, const char *folder, size_t root_length, Error *error);

static bool add_entry(Search *search, Tasks *tasks, const char *path, int type, size_t root_length,
                      Error *error) {
    const char *name = path_base(path);
    struct stat status;
    /* A broken link counts as a file, so that it is reported. */
    const bool is_file = type == DT_REG || stat(path, &status) != 0 || S_ISREG(status.st_mode);
    if (name[0] == '.') {
        pass_over(search, "hidden");
    } else if (is_file) {
        if (is_image_name(name)) {
            return tasks_add(tasks, path, root_length, error);
        }
        pass_over_file(search, path);
    } else if (!S_ISDIR(status.st_mode)) { /* to read a pipe could wait for ever */
        pass_over(search, "special file*");
    } else if (!search->recursive) {
        pass_over(search, "folder* (see --recursive)");
    } else if (is_link(path)) {
        pass_over(search, "linked folder*");
    } else if (is_output(search, path)) {
        pass_over(search, "output folder*");
        search->met_output = true;
    } else {
        return add_folder(search, tasks, path, root_length, error);
    }
    return true;
}

static int is_own_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* The command stays in the "C" locale, so alphasort orders the names by their bytes. */
static bool add_folder(Search *search, Tasks *tasks, const char *folder, size_t root_length, Error *error) {
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_own_entry, alphasort);
    if (count < 0) {
        error_set(error, IMGCONV_FAILED, "%s: cannot list: %s", folder, strerror(errno));
        const bool is_inner = strlen(folder) > root_length;
        if (is_inner) { /* as with a bad file, the others go on */
            console_fail(error);
            search->unlisted++;
        }
        return is_inner;
    }
    bool added = true;
    for (int i = 0; i < count; i++) {
        char *path =
            added ? format_text(error, "%s%s%s", folder, *path_base(folder) ? "/" : "", entries[i]->d_name)
                  : NULL;
        added = path && add_entry(search, tasks, path, entries[i]->d_type, root_length, error);
        free(path);
        free(entries[i]);
    }
    free(entries);
    return added;
}

bool search_add(Search *search, Tasks *tasks, const char *path, Error *error) {
    if (!is_folder(path)) {
        return tasks_add(tasks, path, (size_t)(path_base(path) - path), error);
    }
    tasks->from_many = true;
    const size_t before = tasks->count;
    if (is_output(search, path)) { /* as `imgconv * -o out/` names it the second time */
        pass_over(search, "output folder*");
        search->met_output = true;
        return true;
    }
    if (!add_folder(search, tasks, path, strlen(path) + (*path_base(path) != '\0'), error)) {
        return false;
    }
    char passed[PASSED_TEXT_SIZE];
    search_describe_passed(search, passed, sizeof passed);
    return tasks->count > before || FAIL(error, "%s: there is no image in this folder%s", path, passed);
}

static bool add_lines(Search *search, Tasks *tasks, const char *list, FILE *file, char separator,
                      Error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *line = NULL;
    size_t capacity = 0, number = 0;
    bool added = true;
    for (ssize_t length; added && (length = getdelim(&line, &capacity, separator, file)) > 0;) {
        length -= line[length - 1] == separator;
        length -= separator == '\n' && length > 0 && line[length - 1] == '\r';
        line[length] = '\0';
        const bool marked = ++number == 1 && strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0;
        const char *name = line + (marked ? strlen(byte_order_mark) : 0);
        if (strlen(line) != (size_t)length) {
            added = FAIL_CALL(error,
                              "%s: line %zu holds a NUL byte; add -0 if NULs separate the names, or save "
                              "the list as UTF-8",
                              list, number);
        } else if (name[strspn(name, separator ? " \t\r" : "")]) {
            added = search_add(search, tasks, strcmp(name, "-") == 0 ? "./-" : name, error);
        }
    }
    free(line);
    return added && (feof(file) || FAIL(error, "%s: cannot read: %s", list, strerror(errno)));
}

bool search_add_list(Search *search, Tasks *tasks, const char *list, char separator, Error *error) {
    FILE *file = strcmp(list, "-") == 0 ? stdin : fopen(list, "re");
    if (!file) {
        return FAIL(error, "%s: cannot open: %s", list, strerror(errno));
    }
    tasks->from_many = true;
    const bool added = add_lines(search, tasks, path_of_input(list), file, separator, error);
    if (file != stdin) {
        fclose(file);
    }
    return added;
}
