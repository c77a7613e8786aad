"""What a run tells its user, in the summary and again from the profile: notices, totals, threads
and processes, and where the time went."""
import json
import re
from pathlib import Path

from harness import compile_guest
from reporting import ask, report

THREADS = """
#define _GNU_SOURCE
#include <pthread.h>
static volatile long sinks[32];
__attribute__((noipa)) void heavy(void) { for (long i = 0; i < 900000; i++) sinks[0] += i; }
__attribute__((noipa)) void light(void) { for (long i = 0; i < 300000; i++) sinks[16] += i; }
static void *start(void *name) {
    pthread_setname_np(pthread_self(), name);
    (*(char *)name == 'h' ? heavy : light)();
    return 0;
}
int main(void) {
    char *names[] = {"light one", "heavy one"};
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, 0, start, names[i]);
        pthread_join(thread, 0);
    }
}
"""


def page_data(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', Path(path).read_text(),
                                re.DOTALL)[1])


def test_a_notice_is_kept_and_repeated():
    program = compile_guest(THREADS, "-pthread")
    told = ask("run", "--repeatable", "-o", "loud", program).stderr
    notice, = re.findall(r"simprof: (.*starts threads.*)", told)
    assert ask("run", "-q", "--repeatable", "-o", "quiet", program).stderr == ""
    ask("run", "-q", "--repeatable", "-o", "plain", "true")
    assert report("plain")["notices"] == []
    ask("report", "-o", "sum", "--html=page.html", "plain", "loud", "quiet")
    for name in "loud", "quiet", "sum":
        assert report(name)["notices"] == [notice]
        assert f"Notice   {notice}\n" in ask("report", name).stdout
    assert page_data("page.html")["notices"] == [notice]
