"""The HTML page, in a real browser."""

import json
import os
import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

import cl_bench
from cl_bench.board.formats.html import to_html
from cl_bench.board.formats.latex import layouts_to_latex
from cl_bench.board.formats.layouts import layouts
from cl_bench.board.ranking import rank
from cl_bench.records.merge import Collection, collect
from cl_bench.records.model import Failure
from made_records import component, record, runs, with_metric
from support import clbench, run_here, values, wait_until

pytestmark = pytest.mark.xdist_group("browser")  # One worker takes them all, so the browser starts once.

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-dev-shm-usage"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
NAMES = ["</script><b>x", "$$a$$ $a$", "%{x} @y {{7*7}}", "<!--<script>", "\"'><img src=x>", "naïve, 学习"]
SHOWN = ":is(.view:not([hidden]), dialog[open])"
# The columns of the data that Bokeh holds for one kind of glyph in one of the plots.
DRAWN = """
const [kind, glyph] = arguments;
const view = Bokeh.index.roots.find((view) => view.el.closest(`.view:not([hidden]) [data-kind=${kind}]`));
const renderers = view?.model.renderers.filter((renderer) => renderer.glyph.type === glyph) ?? [];
return JSON.stringify(renderers.map((renderer) => renderer.data_source.data));
"""


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [*FLAGS, *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE", "performance": "ALL"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
            yield started


@pytest.fixture
def page(browser, tmp_path):
    """Opens a page of these records. It must raise no error, and ask for nothing but itself."""
    path = tmp_path / "page.html"

    def open_page(records, width=1300, address=""):
        screen = {"width": width, "height": 1600, "deviceScaleFactor": 1, "mobile": width < 500}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        path.write_text(to_html(*(rank(Collection(found), milestones=True) for found in by_suite(records))), "utf-8")
        browser.get_log("performance")
        browser.get("about:blank")
        browser.get(path.as_uri() + address)
        return settled(browser) if every(browser, ".board:not([hidden])") else browser

    yield open_page
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url.partition("#")[0] for url in asked if not url.startswith(("data:", "chrome:", "about:"))} == {
        path.as_uri()
    }


def by_suite(records):
    return [
        [found for found in records if found.row.suite == name] for name in dict.fromkeys(r.row.suite for r in records)
    ]


def settled(browser):
    wait_until(lambda: len(every(browser, ".view:not([hidden]) .plot[aria-busy=false]")) == 3, seconds=60)
    return browser


def every(browser, selector):
    return browser.find_elements("css selector", selector)


def one(browser, selector):
    """In what is shown."""
    return browser.find_element("css selector", f"{SHOWN} {selector}")


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", f"{SHOWN} :is({selector})"
    )


def drawn(browser, kind, glyph, column):
    return [value for data in json.loads(settled(browser).execute_script(DRAWN, kind, glyph)) for value in data[column]]


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def tab_to(browser, wanted):
    """The next control that has this text or role."""
    for _ in range(40):
        press(browser, Keys.TAB)
        if wanted in browser.execute_script("const e = document.activeElement; return [e.textContent, e.role]"):
            return
    pytest.fail(f"Tab does not reach {wanted}")


def in_view(browser, element):
    """The driver would click one that lies under the navigation."""
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    return element


def copied(browser, button):
    in_view(browser, button).click()
    browser.execute_script(
        "window.t = document.createElement('textarea');"
        "(document.querySelector('dialog[open]') ?? document.body).append(t); t.focus()"
    )
    ActionChains(browser).key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()
    return browser.execute_script("t.remove(); return t.value")


def three_rows():
    rising = runs("rising", lambda t: t / 10 - 0.1, lambda t: t / 10 + 0.1, tasks=5, state_bytes=2_000_000)
    made = rising + runs("level", 0.3, 0.3, tasks=5, state_bytes=30_000) + runs("unsaved", 0.09, 0.09, tasks=5)
    losses = {"rising": {"": 10}, "level": "no loss", "unsaved": {"": 9}}
    return [with_metric(found, "loss", losses[found.row.name]) for found in made]


def test_the_page_sorts_switches_and_reads_out_by_keyboard_alone(page):
    browser = page(three_rows())
    tab_to(browser, "loss")
    assert browser.find_element("id", "tip").text == "Lower is better."
    press(browser, Keys.ENTER)
    assert texts(browser, "[aria-sort=ascending]") == ["loss"]
    assert texts(browser, "tbody th") == ["unsaved", "rising", "level"]
    press(browser, Keys.SPACE)
    assert texts(browser, "tbody th") == ["rising", "unsaved", "level"]
    ActionChains(browser).key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
    press(browser, Keys.ENTER)
    assert texts(browser, "tbody td:nth-child(4)") == ["30.0 kB", "2.00 MB", "unknown"]

    tab_to(browser, "application")
    press(browser, Keys.END)
    assert one(browser, ".readout").text == "level\ntask 5: 30.0% ± 0.0\nstores 30.0 kB"
    press(browser, Keys.DOWN, Keys.HOME, Keys.RIGHT)
    assert one(browser, ".readout").text == "rising\ntask 2: 20.0% ± 14.1\nstores 2.00 MB"

    tab_to(browser, "None")
    press(browser, Keys.TAB, Keys.SPACE)
    assert one(browser, ".readout").text == ""
    assert drawn(browser, "curves", "MultiLine", "ys") == [[0.3] * 5, [0.09] * 5]
    tab_to(browser, "application")
    tab_to(browser, "application")
    press(browser, Keys.RIGHT)
    assert one(browser, "[data-kind=bytes] .readout").text == "level\n30.0% ± 0.0, 30.0 kB\nstores 30.0 kB"


def test_the_plots_hold_the_records_numbers_and_answer_the_mouse(page):
    browser = page(three_rows())
    assert drawn(browser, "curves", "MultiLine", "ys") == [[0.1, 0.2, 0.3, 0.4, 0.5], [0.3] * 5, [0.09] * 5]
    band = drawn(browser, "curves", "Patches", "ys")[0]
    assert (band[4], band[5]) == pytest.approx((0.5 + 0.02**0.5, 0.5 - 0.02**0.5), abs=1e-3)
    assert drawn(browser, "time", "Scatter", "x") == [5, 5, 5]
    assert [drawn(browser, "bytes", "Scatter", axis) for axis in "xy"] == [[0.03, 2], [0.3, 0.5]]
    assert "unknown for unsaved" in one(browser, "[data-kind=bytes] .note").text

    plot = one(browser, ".plot")
    ActionChains(browser).move_to_element_with_offset(plot, plot.size["width"] // 2 - 30, 0).perform()
    assert one(browser, ".readout").text.startswith("level\ntask 5: 30.0% ± 0.0")

    one(browser, "[name=metric] :last-child").click()
    assert drawn(browser, "curves", "MultiLine", "ys") == [[10] * 5, [9] * 5]
    assert one(browser, "[data-kind=curves] .note").text == "Not measured for level."
    one(browser, ".curves [value=none]").click()
    assert drawn(browser, "curves", "MultiLine", "ys") == []
    assert not texts(browser, "[data-kind=curves] .drawing > *")


def test_a_board_with_nothing_to_plot_says_why(page):
    browser = page([record("broken", 1, 0, tasks=0, measurements={}, failure=Failure(task=1, reason="no memory"))])
    assert "failed at task 1, seed 1: no memory" in one(browser, ".ranking").text
    assert one(browser, "[data-kind=curves] .note").text == "Not measured for broken."


def test_names_stay_text(page):
    made = []
    for index, name in enumerate(NAMES):
        learner = component(name).replace(settings={name: name}, source=name)
        row = {"suite": NAMES[0], "benchmark": NAMES[3], "learner": learner, "overrides": [f"a={name}"]}
        made.append(with_metric(record(name, 1, 1 - index / 10, row=row), NAMES[1], {"": index, NAMES[0]: 1}))
    browser = page(made)
    assert not every(browser, "b, img:not(.printed)")
    assert texts(browser, "tbody th") == texts(browser, "article[id] h2") == NAMES
    assert texts(browser, ".trail a, h1") == ["Overview", NAMES[0], NAMES[3]]
    assert texts(browser, ".curves .switches span") == [
        f"{place}. {name}changed" for place, name in enumerate(NAMES, start=1)
    ]
    one(browser, "[name=metric] :last-child").click()
    assert texts(settled(browser), "figcaption")[0].startswith(f"{NAMES[1]}/{NAMES[0]} against task")
    assert f">{NAMES[1]}/&lt;/script&gt;" in browser.execute_script(
        "return arguments[0].offers.drawing().outerHTML", one(browser, "figure")
    )
    for name in NAMES:
        one(browser, ".plot").send_keys(Keys.DOWN)
        assert one(browser, ".readout").text == f"{name}\ntask 1: 1\nchanged"

    one(browser, "tbody a").click()
    shown = browser.find_element("css selector", "dialog").text
    assert f'{NAMES[0]}: "{NAMES[0]}"' in shown
    assert f"The method's source\n{NAMES[0]}" in shown
    assert f"--learner '{NAMES[0]}' --set '{NAMES[3]}/{NAMES[0]}.a={NAMES[0]}' --seeds 1 --tasks 20" in shown


def test_a_long_board_fits_a_phone_and_answers_a_tap(page):
    made = [record(f"{'long' * (20 if index == 3 else 1)}-{index}", 1, 1 - index / 50) for index in range(25)]
    browser = page(made, width=360)
    assert len(drawn(browser, "curves", "MultiLine", "ys")) == 8
    in_view(browser, one(browser, ".curves [value=all]")).click()
    assert len(drawn(browser, "curves", "MultiLine", "ys")) == 25

    middle = browser.execute_script(
        "const plot = document.querySelector('.plot'); plot.scrollIntoView();"
        "const box = plot.getBoundingClientRect(); return {x: box.x + box.width / 2, y: box.y + box.height / 2}"
    )
    browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [middle]})
    browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    wait_until(lambda: one(browser, ".readout").text.startswith("long-"), seconds=30)

    in_view(browser, one(browser, ".glossary summary")).click()
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    assert "Scroll sideways" in one(browser, ".ranking").text
    browser.execute_script("arguments[0].scrollLeft = 1000", one(browser, ".scroll"))
    edges = [cell.rect for cell in one(browser, "tbody tr").find_elements("xpath", "*")[:3]]
    assert 0 < edges[0]["x"] < edges[1]["x"] < edges[2]["x"] < 260 - edges[2]["width"]


def two_suites():
    """The first has two benchmarks, and a row that stops early."""
    made = []
    for benchmark in ("digits", "letters"):
        for name, level, tasks in (("good", 0.9, 20), ("fair", 0.6, 20), ("poor", 0.2, 20), ("short", 0.5, 10)):
            learner = component(name).replace(summary=f"What {name} does.", source='Ann (2020), "A title".')
            metrics = {"score": component("m").replace(summary="How often it is right.")}
            row = {"benchmark": benchmark, "learner": learner, "metrics": metrics, "about": "Who learns best?"}
            scores = (level + shift * level**2 for shift in (0, 0.001, 0.003))
            made += [
                with_metric(found, "loss", {"": 1})
                for found in runs(name, *scores, tasks=tasks, row=row, stream=benchmark)
            ]
    return made + runs("good", 0.5, 0.6, row={"suite": "other"})


def test_a_visitor_finds_what_it_is_who_leads_and_what_the_words_mean(page):
    browser = page(two_suites())
    front = browser.find_element("css selector", SHOWN).text
    for part in (
        "continual learning",
        "Who learns best?",
        "good has the best mean rank",
        "pip install .",
        "--with-published",
    ):
        assert part in front
    one(browser, "h3 a").click()
    assert texts(browser, "h1") == ["suite"]
    assert texts(browser, ".verdict")[0].endswith("The lead over every other method is significant.")
    assert texts(browser, "tbody tr > *")[:5] == ["1", "good", "1.00", "", "90.1% ± 0.1"]
    one(browser, "tbody a").click()
    assert texts(browser, "h1, tbody th") == ["good", "suite: digits", "suite: letters", "other: b"]
    one(browser, "tbody a").click()
    assert texts(settled(browser), ".verdict")[0] == "good leads, and its lead over every other row is significant."
    for selector, tip in (
        ("thead th:nth-child(3)", "How often it is right. Higher is better."),
        ("tbody a", "good: What good does."),
    ):
        ActionChains(browser).move_to_element(one(browser, selector)).perform()
        assert browser.find_element("id", "tip").text == tip

    browser.execute_script("scrollTo(0, 600)")
    every(browser, "nav summary")[1].click()
    browser.find_element("css selector", "nav details[open] li:last-child a").click()
    assert texts(browser, "h1") == ["short"]
    assert texts(browser, "tbody td")[:3] == ["-", "50.0% ± 0.0 (task 10)", "shorter"]


def test_a_method_is_found_by_the_name_of_its_row(page):
    learner = component("continual-backprop").replace(source="Its authors.")
    browser = page(
        runs("cbp", 0.5, row={"learner": learner, "chosen": "paper", "paper": "Others (2025)"}) + runs("knn", 0.4)
    )
    one(browser, "tbody a").click()
    assert "Its authors. Find the paper\nIts settings\nThose of Others (2025)" in every(browser, "dialog")[0].text
    press(browser, Keys.ESCAPE)
    wait_until(lambda: not every(browser, "dialog[open]"), seconds=30)
    every(browser, "nav summary")[1].click()
    every(browser, "nav input")[0].send_keys("CBP")
    assert [link.text for link in every(browser, "nav details[open] li:not([hidden]) a")] == ["continual-backprop cbp"]
    browser.execute_script("location.hash = '#.method.cbp'")
    wait_until(lambda: texts(browser, "h1") == ["continual-backprop"], seconds=30)


def test_a_view_has_an_address_and_back_returns_to_it(page):
    browser = page(two_suites(), address="#suite.digits")
    one(browser, "[name=metric] :last-child").click()
    one(browser, ".curves [value=none]").click()
    for place in (2, 3):
        in_view(browser, one(browser, f".curves .switches label:nth-child({place})")).click()
    in_view(browser, one(browser, "thead th:nth-child(2) button")).click()
    address = browser.current_url
    assert address.partition("#")[2] == "suite.digits?sort=2+0&metric=loss&rows=fair+poor"

    def assert_is_as_it_was_left():
        assert drawn(browser, "curves", "MultiLine", "ys") == [[1] * 20] * 2
        assert texts(browser, "[name=metric] :checked, .curves label:has(:checked) span") == [
            "loss",
            "2. fair",
            "3. poor",
        ]
        assert texts(browser, "tbody tr:not([hidden]) th") == ["fair", "poor"] * 2

    one(browser, "tbody a").click()
    of_the_row = browser.current_url
    assert of_the_row == address.replace("?", ".fair?")
    browser.back()
    wait_until(lambda: not every(browser, "dialog[open]"), seconds=30)

    for leave in (
        lambda: one(browser, ".trail a").click(),
        lambda: browser.get("about:blank"),
        lambda: one(browser, "tbody a").click(),
    ):
        leave()
        browser.back()
        wait_until(lambda: browser.current_url == address and not every(browser, "dialog[open]"), seconds=30)
        assert_is_as_it_was_left()
    for again in (address, of_the_row):
        browser.get("about:blank")
        browser.get(again)
        assert_is_as_it_was_left()


def test_tables_and_figures_can_be_taken_away(page, tmp_path):
    browser = page(two_suites(), address="#suite.digits")
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path / "got")})
    assert copied(browser, one(browser, "[data-copy=csv]")).splitlines()[1].startswith('1,"good",0.90108,0.00123')
    (board, _), latex = rank(Collection(by_suite(two_suites())[0])), copied(browser, one(browser, "[data-copy=tex]"))
    assert latex == layouts_to_latex(layouts([board])[:1], diagnostics=True, wide=True)
    assert copied(browser, one(browser, "figure [data-copy=csv]")).splitlines()[1] == '"good",1,0.9011,0.00124,""'
    select = "getSelection().selectAllChildren(arguments[0]); return String(getSelection())"
    assert browser.execute_script(select, one(browser, "tbody tr")).strip().split("\t")[:3] == [
        "1",
        "good",
        "90.1% ± 0.1",
    ]

    files = {".ranking": ("tex", "png"), "figure": ("curves.png", "curves.svg")}
    for selector, ending in ((part, own) for part in files for own in files[part]):
        in_view(browser, one(browser, f"{selector} [data-save={ending[-3:]}]")).click()
        wait_until((tmp_path / "got" / f"suite.digits.score.{ending}").exists, seconds=30)
    assert len(Image.open(tmp_path / "got" / "suite.digits.score.png").getcolors(10**6)) > 50
    colours = Image.open(tmp_path / "got" / "suite.digits.score.curves.png").getcolors(10**6)
    assert {colour: count for count, colour in colours}[0, 0x72, 0xB2, 255] > 50
    drawing = ElementTree.parse(tmp_path / "got" / "suite.digits.score.curves.svg")
    assert {"task", "score", "1. good", "short: shorter"} <= {text.text for text in drawing.iterfind(".//{*}text")}
    assert not drawing.findall(".//{*}image")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    shown = [image.is_displayed() for image in every(browser, ".printed")]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert shown == [True, True]  # No stored size is known, so the third plot is empty.


def test_what_is_chosen_holds_for_the_table_the_plots_the_downloads_and_the_address(page):
    sizes = {"a": 3_000_000, "b": 2_000_000, "c": 30_000, "d": 20_000}
    made = [record(name, 1, 0.9 - place / 10, state_bytes=sizes[name]) for place, name in enumerate(sizes)]
    browser = page([with_metric(found, "loss", {"": 1}) for found in made])
    colours = drawn(browser, "curves", "Patches", "fill_color")
    one(browser, ".chooser summary").click()
    for box in ("[name=rows] [value=c]", "[name=columns] [value=loss]", "[name=columns] [value^=training]"):
        one(browser, box).click()
    one(browser, "[name=most]").send_keys("2")
    one(browser, "th[data-key=stored] button").click()
    assert re.sub(r"-\w{6}", "", browser.current_url).endswith(
        "?sort=4&rows=a+b+d&hide=loss+training-time&where=stored&most=2"
    )

    assert texts(browser, "tbody tr:not([hidden]) th") == ["d", "b"]
    wait_until(lambda: not every(browser, "figure:not([hidden]) [aria-busy=true]"), seconds=30)
    assert json.loads(browser.execute_script(DRAWN, "curves", "Patches"))[0]["fill_color"] == [colours[3], colours[1]]
    assert json.loads(browser.execute_script(DRAWN, "bytes", "Scatter"))[0]["x"] == [0.02, 2]
    assert not one(browser, "[data-kind=time]").is_displayed()
    assert copied(browser, one(browser, "[data-copy=csv]")).splitlines() == [
        '"rank","learner","score","stored (bytes)","settings"',
        '4,"d",0.6,20000,"unknown"',
        '2,"b",0.8,2000000,"unknown"',
    ]
    latex = copied(browser, one(browser, "[data-copy=tex]"))
    assert re.findall(r"(?m)^\d & \{(.)\} & .* (.B) & unknown", latex) == [("d", "kB"), ("b", "MB")]
    assert "2 of 4 rows are shown. Ranks, tests and bold are among all 4." in latex


def test_a_picture_shows_what_each_row_forgot(page):
    made = []
    for name, kept in (("keeps", 0.875), ("forgets", 0.0625)):
        found = record(name, 1, kept, tasks=2)
        made.append(
            found.replace(measurements={"m": found.measurements["m"].replace(matrix={1: [0.9], 2: [kept, 0.95]})})
        )
    browser = page(made)
    assert texts(browser, ".matrices title")[4] == "forgets\ntask 1, after task 2: 6.3%"
    assert {"task scored", "after learning task", "87.5"} <= set(texts(browser, ".matrices text"))
    in_view(browser, one(browser, ".curves .switches label")).click()
    rows = copied(browser, one(browser, "[data-kind=matrix] [data-copy=csv]")).splitlines()
    assert rows[1:] == ['"forgets",1,1,0.9', '"forgets",2,1,0.0625', '"forgets",2,2,0.95']


def test_a_row_of_a_shorter_table_has_a_command_that_makes_it_again(page, tmp_path):
    rows = ["knn", {"use": "backprop", "hidden": [3], "tasks": 2}]
    made = values(run_here(tmp_path, rows, {"set": "knn.k=2"}))
    (tmp_path / "suite.yaml").rename(tmp_path / "s.yaml")
    browser = page(collect([tmp_path / "out"], print).records)
    every(browser, ".board table")[1].find_element("link text", "knn").click()
    link = browser.find_element("css selector", "dialog a[rel]").get_attribute("href")
    assert link.endswith("?q=%22Continual+Learning+with+Query-Only+Attention%22")
    words = shlex.split(copied(browser, browser.find_element("css selector", "dialog [data-copy]")))
    assert words[-2:] == ["--tasks", "2"]
    clbench(*words[1:], "--jobs", "1", cwd=tmp_path)
    again = values(cl_bench.read(tmp_path / "results" / "s"))
    assert again == {key: value for key, value in made.items() if key[0] == "knn" and key[3] <= 2} != {}
    press(browser, Keys.ESCAPE)
    wait_until(lambda: "knn" not in browser.current_url.partition("#")[2], seconds=30)


def test_a_long_curve_reads_out_each_tasks_own_error_on_a_logarithmic_axis(page):
    made = []
    for name, error in (("falling", lambda t: (1 + t % 2) / t), ("exact", lambda t: 0)):
        found = record(name, 1, error, tasks=1000, better="lower")
        made.append(found.replace(measurements={"m": found.measurements["m"].replace(unit="error")}))
    browser = page(made, address="#suite.b?task=500")
    assert texts(browser, "output") == ["0", "0.002"]
    one(browser, ".plot").send_keys(Keys.DOWN, Keys.DOWN, *[Keys.PAGE_DOWN] * 10, Keys.LEFT)
    assert one(browser, ".readout").text == "falling\ntask 500: 0.002"
    axis = browser.execute_script(
        "const m = arguments[0].plot.view.model; return [m.y_scale.type, m.y_range.start]", one(browser, "figure")
    )
    assert axis[0] == "LogScale" and 1e-4 < axis[1] < 2e-3
    assert "drawn at its foot" in one(browser, "figure .note").text
