"""The page that --html writes, used in headless Chromium."""
from pathlib import Path

import pytest

from browser import Browser
from harness import need, write
from recordings import function_offsets, recording
from reporting import (HOSTILE_NAMES, PROGRAM, ask, compile_program, hostile_profile, loop_cost,
                       refusal, rows_by, timed_profile, valgrind)

NAMES = "#functions td.name"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(need("chromium"), tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def page(chromium):
    """page(*files) opens their page. It must raise no error and fetch nothing."""
    def open_page(*files):
        ask("report", "--html=page.html", *files)
        chromium.open(Path("page.html"))
        return chromium
    yield open_page
    chromium.screenshot(Path("page.png"))
    assert chromium.errors == [] and len(chromium.requests) == 1


def frame_widths(browser):
    return dict(browser.each("#flame div", "[item.textContent, Math.round(100 * item.offsetWidth"
                                           " / item.parentNode.offsetWidth)]"))


def test_the_flame_graph_zooms_and_searches(page):
    program = compile_program()
    at = {name: offset + 4 for name, offset in function_offsets(program).items()}
    stacks = {"spin main": 60, "fib main": 20, "is_even main": 5, "is_odd is_even main": 15}
    browser = page(write("perf.data", recording(program, {7: "boss"}, [
        (7, period, [at[name] for name in stack.split()]) for stack, period in stacks.items()])))
    whole = {"all": 100, "boss": 100, "main": 100, "spin": 60, "fib": 20, "is_even": 20,
             "is_odd": 15}
    assert frame_widths(browser) == whole

    browser.click("#flame div", "is_even")
    assert frame_widths(browser) == {"all": 100, "boss": 100, "main": 100, "is_even": 100,
                                     "is_odd": 75}
    assert browser.each("#detail-name") == ["is_even"]
    browser.press("Escape")
    assert frame_widths(browser) == whole

    browser.click("#search")
    browser.type("IS_")
    assert sorted(browser.each("#flame .match")) == ["is_even", "is_odd"]
    assert browser.each("#flame-hint")[0].startswith("20.00%")
    assert browser.each(NAMES) == ["is_odd", "is_even"]


def test_a_callgrind_file_gets_a_table_neighbours_and_source(page):
    path = valgrind("out", "--branch-sim=yes", compile_program())
    browser = page(path)
    assert browser.each("#flame-section, #no-stacks", "item.offsetHeight > 0") == [False, True]
    assert browser.each(NAMES)[:5] == list(rows_by("function", "-n5", path))
    assert any(loop_cost(path) in row and "sink += i * i;" in row
               for row in browser.each("#source tr"))

    browser.click("#callers td.name", "main")
    assert browser.each("#callees td.name") == ["spin", "fib", "is_even"]
    browser.click("#functions th button", "Calls")
    assert browser.each(NAMES)[0] == "fib'2"
    browser.click("#functions th button", "Function")
    assert (names := browser.each(NAMES)) == sorted(names)
    browser.click("#more")
    assert len(browser.each(NAMES)) > len(names)
    browser.click("#functions th button", "Self")
    browser.click("#totals button", "Bcm")
    assert browser.each("#meaning") == ["Mispredicted conditional branches"]
    assert browser.each(NAMES)[0] == next(iter(rows_by("function", "-eBcm", path)))


def test_names_and_source_stay_text(page):
    source = write("source.c", HOSTILE_NAMES[0] + HOSTILE_NAMES[1]).resolve()
    program = compile_program(PROGRAM)
    samples = write("perf.data", recording(program, {7: "<img src=x>"}, [(7, 1, [0])]))
    browser = page(hostile_profile("out"), write("more", f"events: Ir\nfl={source}\nfn=f\n1 99\n"),
                   samples)
    browser.click("#totals button", "Ir")
    browser.click(NAMES, "f")
    assert browser.each("#source td.code") == [source.read_text()]
    assert set(browser.each(NAMES, "item.title")) >= set(HOSTILE_NAMES)
    assert "<img src=x>" in browser.each("#flame div")
    browser.click(NAMES, HOSTILE_NAMES[1])
    assert browser.each("#detail-name") == [HOSTILE_NAMES[1]]
    assert browser.evaluate("[window.hacked ?? 0, document.scripts.length, document.images.length]"
                            ) == [0, 2, 0]


def test_time_is_ranked_without_idle_time(page):
    notice = f"desc: Notice 1: {HOSTILE_NAMES[1]}\n"
    browser = page(write("out", notice + timed_profile("out").read_text()))
    assert browser.each("#notices li") == [HOSTILE_NAMES[1]]
    assert browser.each("#run-time")[0].endswith("1.00 s: 30% user code, 10% kernel, 60% waiting")
    assert browser.each("#functions th")[:5] == ["Self", "Active", "User", "Kernel", "Blocked"]
    assert browser.each("#functions td")[:5] == ["60.00%", "600 ms", "0", "0", "600 ms"]
    browser.click("#totals small", "Time")
    assert browser.each(NAMES) == ["nap", "crunch", "fault", "lazy"]
    browser.click("#totals small", "Cycles")
    assert browser.each(NAMES)[0] == "crunch" and "Kernel" not in browser.each("#functions th")


def test_a_runs_flame_graph_has_its_waits(chromium):
    ask("run", "-q", "-o", "out", "--html=page.html", "sleep", "0.5")
    chromium.open(Path("page.html"))
    widths = frame_widths(chromium)
    assert widths["[waiting]"] >= widths["clock_nanosleep"] > 50 and chromium.errors == []
    chromium.click("#totals small", "Cycles")
    assert "[waiting]" not in frame_widths(chromium)


def test_an_empty_profile(page):
    assert page(write("out", "events: Ir\n")).each("#totals b") == ["0"]


def test_a_forgotten_file_name_overwrites_nothing():
    program = compile_program()
    profile = write("callgrind.out.1", "# callgrind format\nevents: Ir\n")
    before = program.read_bytes(), profile.read_bytes()
    assert "is a profile or a program" in refusal("report", "--html", profile)
    assert "is a profile or a program" in refusal("run", "--html", program, "true")
    assert (program.read_bytes(), profile.read_bytes()) == before
