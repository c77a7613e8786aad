/* The simprof command: picks the verb, and answers --help and --version for all of them. */
#include "reports/base/text.h"
#include "tools/base/installation.h"
#include "tools/base/message.h"
#include "tools/base/verb.h"
#include "tools/cli/own_stack.h"
#include "tools/valgrind/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char DEFAULT_VERB[] = "run";

static const char INTRODUCTION[] =
    "usage: simprof [run] [OPTIONS] [--] COMMAND...\n"
    "       simprof VERB [OPTIONS] ...\n"
    "\n"
    "Profiles an unmodified Linux program with simulated cycle, cache and branch counters.\n"
    "It needs no hardware counters and no privileges.\n"
    "\n"
    "Verbs:\n";

static const char CONCLUSION[] =
    "\n"
    "Options:\n"
    "  -h, --help       show this text; after a verb, the verb's options\n"
    "  --version        show the version\n"
    "  --valgrind-path  show the folder with the stand-ins for valgrind and callgrind_control\n"
    "\n"
    "Examples:\n"
    "  simprof python3 script.py\n"
    "  simprof --model=count -o build.out make -j2\n"
    "  simprof run --help\n";

static void print_overview(FILE *out) {
    fputs(INTRODUCTION, out);
    for (const struct verb *verb = verb_list(); verb; verb = verb->next)
        if (verb->summary)
            fprintf(out, "  %-10s  %s\n", verb->name, verb->summary);
    fputs(CONCLUSION, out);
}

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

/* A null name asks for the overview. */
static int print_help(const char *name) {
    const struct verb *verb = name ? verb_find(name) : NULL;
    if (name && !verb)
        return message_error("there is no verb '%s'; see simprof --help", name);
    if (verb)
        fputs(verb->help, stdout);
    else
        print_overview(stdout);
    return finish_standard_output();
}

static int print_valgrind_path(void) {
    char path[PATH_MAX];
    if (!installation_path(path, STAND_IN_FOLDER))
        return message_error("cannot find simprof's own folder: %s", strerror(errno));
    puts(path);
    return finish_standard_output();
}

/* Otherwise a file of simprof's could become its stderr. A guest still finds them closed. */
static void fill_closed_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
}

static int choose_verb(int argc, char **argv) {
    fill_closed_standard_descriptors();
    const char *name = argc ? text_base_name(argv[0]) : "";
    if (strcmp(name, "valgrind") == 0)
        return valgrind_main(argc, argv);
    if (strcmp(name, "callgrind_control") == 0)
        return callgrind_control_main(argc, argv);
    if (argc < 2) {
        print_overview(stderr);
        return STATUS_FAILED;
    }
    if (asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0)
        return print_help(argv[2]);
    if (strcmp(argv[1], "--version") == 0) {
        puts("simprof " SIMPROF_VERSION);
        return finish_standard_output();
    }
    if (strcmp(argv[1], "--valgrind-path") == 0)
        return print_valgrind_path();

    const struct verb *verb = verb_find(argv[1]);
    if (verb && argc > 2 && asks_for_help(argv[2]))
        return print_help(verb->name);
    if (verb)
        return verb->main(argc - 1, argv + 1);
    return verb_find(DEFAULT_VERB)->main(argc, argv);
}

int main(int argc, char **argv) {
    return own_stack_run(choose_verb, argc, argv);
}
