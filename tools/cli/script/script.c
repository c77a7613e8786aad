/* simprof script: prints a recording's samples, or hands them to the Python package, which runs
 * handlers and writes databases. */
#include "tools/cli/script/script.h"
#include "tools/base/installation.h"
#include "tools/base/message.h"
#include "tools/base/options.h"
#include "tools/base/verb.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char HELP[] =
    "usage: simprof script [-i FILE] [-G] [--inline=no]\n"
    "       simprof script [-i FILE] -s HANDLER.py [--] [ARGUMENT...]\n"
    "       simprof script [-i FILE] --gen python | --sqlite DATABASE\n"
    "\n"
    "Prints the samples that simprof record or perf record wrote, passes them to a Python script\n"
    "written for perf script, or exports them. Scripts and the export use the python3 on PATH,\n"
    "or the one that SIMPROF_PYTHON names. A script's exception gives status 1.\n"
    "\n"
    "Options:\n"
    "  -i, --input=FILE       the recording, perf.data by default; - is standard input\n"
    "  -G, --hide-call-graph  print one line for each sample\n"
    "  --inline=yes|no        print inlined functions in call chains; the default is yes\n"
    "  -s, --script=FILE      call the script's trace_begin, process_event and trace_end\n"
    "  -g, --gen=python       write simprof-script.py, a script for this recording's events\n"
    "  --sqlite=FILE          export samples, symbols and call paths to a new database\n"
    "\n"
    "Examples:\n"
    "  simprof record -g python3 app.py && simprof script\n"
    "  simprof script --gen python && simprof script -s simprof-script.py\n"
    "  simprof script -i loads.data --sqlite loads.db\n";

/* Replaces this process with the package's script runner. */
static int run_python(const char *action, const char *target, const char *input, char **arguments) {
    char runner[PATH_MAX], self[PATH_MAX];
    if (!installation_path(runner, SIMPROF_SHARE "/python/simprof_script.py") ||
        !realpath("/proc/self/exe", self) || access(runner, R_OK))
        return message_error("cannot find simprof's Python package: %s", strerror(errno));
    const char *python = getenv("SIMPROF_PYTHON");
    const char *fixed[] = {
        python && *python ? python : "python3", runner, self, action, input, target};
    ARRAY(const char *) command = {0};
    for (size_t i = 0; i < LENGTH_OF(fixed); i++)
        ARRAY_PUSH(&command, fixed[i]);
    do
        ARRAY_PUSH(&command, *arguments);
    while (*arguments++);
    execvp(fixed[0], (char **)command.items);
    int error = errno;
    ARRAY_FREE(&command);
    return message_error("cannot run %s: %s; install Python 3 or set SIMPROF_PYTHON", fixed[0],
                         strerror(error));
}

static int script_main(int argc, char **argv) {
    static const char *const LANGUAGES[] = {"python", "py", NULL};
    const char *input = "perf.data", *action = NULL, *target = NULL;
    bool with_call_chains = true, with_inlined = true;
    struct options options = options_start("script", argc, argv);
    while (options_next(&options)) {
        const char *chosen = NULL;
        if (option_value(&options, 'i', "input"))
            input = options.value;
        else if (option_flag(&options, 'G', "hide-call-graph"))
            with_call_chains = false;
        else if (option_value(&options, 0, "inline"))
            with_inlined = option_is_yes(&options);
        else if (option_value(&options, 's', "script"))
            chosen = "script";
        else if (option_value(&options, 0, "sqlite"))
            chosen = "sqlite";
        else if (option_value(&options, 'g', "gen") || option_value(&options, 0, "gen-script"))
            chosen = (option_choice(&options, LANGUAGES), "gen");
        else
            option_unknown(&options);
        if (chosen && action)
            return message_error("script takes only one of --script, --gen and --sqlite");
        if (chosen) {
            action = chosen;
            target = options.value;
        }
    }
    if (options.rest[0] && (!action || strcmp(action, "script") != 0))
        return message_error("unexpected argument %s; name the recording with -i", options.rest[0]);
    return action ? run_python(action, target, input, options.rest)
                  : script_print(script_open(input), with_call_chains, with_inlined);
}

VERB(script, .summary = "print a recording's samples, or pass them to Python or SQLite",
     .help = HELP, .main = script_main);
