/* What a shell or env(1) does before an exec, and what it says after one that failed. */
#include "tools/collector/command.h"

#include "reports/base/memory.h"
#include "reports/base/spelling.h"
#include "tools/base/message.h"
#include "tools/base/verb.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEAD_SIZE = 256 }; /* as much as the kernel reads to recognise a program */

/* Returns 0 or an errno. */
static int check_program(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

static int find_program(char path[LAUNCH_PATH_SIZE], const char *name) {
    if (strchr(name, '/')) {
        if (snprintf(path, LAUNCH_PATH_SIZE, "%s", name) >= LAUNCH_PATH_SIZE)
            return ENAMETOOLONG;
        return check_program(path);
    }
    const char *folder = getenv("PATH");
    int error = ENOENT;
    for (folder = folder ? folder : _PATH_DEFPATH; *name; folder++) {
        int length = (int)strcspn(folder, ":");
        int size =
            snprintf(path, LAUNCH_PATH_SIZE, "%.*s%s%s", length, folder, length ? "/" : "", name);
        int result = size < LAUNCH_PATH_SIZE ? check_program(path) : ENAMETOOLONG;
        if (result == 0)
            return 0;
        if (result == EACCES && access(path, F_OK) == 0)
            error = EACCES;
        folder += length;
        if (!*folder)
            break;
    }
    return error;
}

/* The end of a line that says the program is missing; allocated, and often empty. */
static char *hint_for_missing(const char *name) {
    size_t length = strlen(name);
    if (length > 0 && name[length - 1] == '\r')
        return memory_copy_string("; the script has Windows line endings");
    char path[LAUNCH_PATH_SIZE];
    char *newer = memory_format("%s3", name);
    bool exists = length > 0 && find_program(path, newer) == 0;
    char *hint = exists ? memory_format("; %s exists, so try that", newer) : memory_copy_string("");
    free(newer);
    return hint;
}

static const struct verb *similar_verb(const char *name) {
    const struct verb *verb = verb_list();
    while (verb && (!verb->summary || spelling_distance(name, verb->name) != 1))
        verb = verb->next;
    return verb;
}

static int explain_not_found(const char *name) {
    bool searched = !strchr(name, '/');
    const char *problem = searched ? "command not found" : strerror(ENOENT);
    const struct verb *verb = similar_verb(name);
    char *hint = hint_for_missing(name);
    if (!*hint && searched && check_program(name) == 0)
        message("%s: %s; for the one in this folder, write ./%s", name, problem, name);
    else if (!*hint && verb)
        message("%s: %s; did you mean simprof %s?", name, problem, verb->name);
    else
        message("%s: %s%s", *name ? name : "''", problem, hint);
    free(hint);
    return STATUS_NOT_FOUND;
}

static int explain_error(const char *name, int error) {
    if (error == ENOENT)
        return explain_not_found(name);
    message("%s: %s", name, strerror(error));
    return STATUS_CANNOT_RUN;
}

static int explain_interpreter(const char *name, const char *interpreter, int error) {
    if (error != ENOENT) {
        message("%s: cannot run its interpreter %s: %s", name, interpreter, strerror(error));
        return STATUS_CANNOT_RUN;
    }
    char *hint = hint_for_missing(interpreter);
    message("%s: its interpreter %s was not found%s", name, interpreter, hint);
    free(hint);
    return STATUS_NOT_FOUND;
}

/* Returns the number of bytes read, or -1. A zero byte follows them. */
static ssize_t read_head(const char *path, char head[HEAD_SIZE + 1]) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t size = read(fd, head, HEAD_SIZE);
    close(fd);
    head[size < 0 ? 0 : size] = '\0';
    return size;
}

static bool is_plain_text(const char *head, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)head[i]) && !isspace((unsigned char)head[i]))
            return false;
    return true;
}

/* Without this, a missing interpreter behind "#!/usr/bin/env NAME" would yield a profile of env. */
static int check_env_script(const char *name, const char *head) {
    char interpreter[HEAD_SIZE + 1], end, path[LAUNCH_PATH_SIZE];
    if (sscanf(head, "#! /usr/bin/env%*[ \t]%256[^ \t\n=]%c", interpreter, &end) != 2 ||
        end != '\n' || interpreter[0] == '-')
        return 0;
    int error = find_program(path, interpreter);
    return error ? explain_interpreter(name, interpreter, error) : 0;
}

int command_resolve(struct command *command, char *const *words) {
    int error = find_program(command->path, words[0]);
    if (error)
        return explain_error(words[0], error);
    char head[HEAD_SIZE + 1];
    ssize_t size = read_head(command->path, head);
    int status = size > 0 ? check_env_script(words[0], head) : 0;
    if (status)
        return status;

    size_t count = 0;
    while (words[count])
        count++;
    bool for_shell = size >= 0 && strncmp(head, "#!", 2) != 0 && is_plain_text(head, (size_t)size);
    /* Room for the shell's name, the final NULL, and after those the script's path. */
    size_t list_size = (count + 2) * sizeof *words;
    command->arguments = memory_allocate(1, list_size + LAUNCH_PATH_SIZE);
    memcpy(command->arguments + for_shell, words, count * sizeof *words);
    if (for_shell) {
        command->arguments[0] = _PATH_BSHELL;
        command->arguments[1] =
            memcpy((char *)command->arguments + list_size, command->path, LAUNCH_PATH_SIZE);
        snprintf(command->path, sizeof command->path, "%s", _PATH_BSHELL);
    }
    return 0;
}

int command_explain(const struct command *command, const struct launch *launch) {
    static const char *const PROBLEMS[] = {
        [LAUNCH_NOT_EXECUTABLE] = "is neither a Linux program nor a script",
        [LAUNCH_32_BIT] = "is a 32-bit program, and simprof runs only 64-bit ones",
        [LAUNCH_FOREIGN] = "is a program for another architecture",
        [LAUNCH_DAMAGED] = "is a truncated or damaged ELF file",
    };
    const char *name = command->arguments[0];
    char culprit[LAUNCH_PATH_SIZE];
    snprintf(culprit, sizeof culprit, "%.*s", LAUNCH_PATH_SIZE - 1, launch->culprit);
    int error = abs(launch->error);
    uint32_t failure = launch->failure;

    if (failure == LAUNCH_ERRNO)
        return explain_error(name, error);
    if (failure == LAUNCH_NO_INTERPRETER)
        return explain_interpreter(name, culprit, error);
    if (failure >= sizeof PROBLEMS / sizeof *PROBLEMS || !PROBLEMS[failure])
        return message_error("cannot start %s: %s%s%s", name, culprit, error ? ": " : "",
                             error ? strerror(error) : "");
    if (*culprit && strcmp(culprit, command->path) != 0)
        message("%s: its interpreter %s %s", name, culprit, PROBLEMS[failure]);
    else
        message("%s %s", name, PROBLEMS[failure]);
    return STATUS_CANNOT_RUN;
}
