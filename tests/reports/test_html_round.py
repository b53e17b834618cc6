from dataclasses import replace
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from outlay import Attempt, Cost, Outcome, Verdict, format_report
from outlay.core.plan import Case, Expectation, Policy
from outlay.core.round import Block, Blocker, FieldScore, Spend
from outlay.core.usage import Message, ModelCall, ToolCall
from outlay.graders.registry import outcome_of, score
from outlay.reports import run_steps
from outlay.rounds.compare.compare import compare_rounds

PASSED, FAILED, UNJUDGED = Outcome
COUPON = Case(
    "優惠碼",
    {"ticket": "結帳要能輸入優惠碼"},
    (Expectation("flags", "exact_set", ["1:衝突", "2:vague"]), Expectation("goal", "must_include", [])),
)
LOGIN = Case("login", "Sign in", (Expectation("id", "equals", 2**64 + 1),))


def html_of(report):
    return format_report(report, "html")


def run(case, repeat, output, cost="0.01"):
    scores = score(case, Attempt("a", case.id, 1, Outcome.UNJUDGED, output=output))
    spend = Spend(cost=Cost(Decimal(cost)))
    return Attempt("v1", case.id, repeat, outcome_of(scores), output=output, scores=scores, spend=spend)


@pytest.fixture
def html(judged):
    report = judged(
        run(COUPON, 1, {"flags": ["1:衝突", "2:vague"], "goal": "新增優惠碼"}),
        run(COUPON, 2, {"flags": ["1:衝突", "3：多餘"], "goal": "新增優惠碼", "aside": "順便"}, cost="0.25"),
        run(LOGIN, 1, {"id": 2**64 + 1}),
        Attempt("v1", "login", 2, UNJUDGED, stop_reason="crash", error="KeyError: 'id'"),
        cases=[LOGIN, COUPON],
        repeats=3,
    )
    return html_of(report)


def cell(page, name):
    return page.locator("#grid").get_by_role("button", name=name)


def test_the_verdict_and_its_reasons_come_first(show, html):
    banner = show(html).locator("main > :first-child")

    expect(banner.locator("h1")).to_have_text("Failed: 0 of 2 cases passed all 3 runs")
    expect(banner).to_contain_text("1 run failed, in 1 case.")
    expect(banner).to_contain_text("No verdict for 3 runs")


def test_a_held_round_of_clean_runs_does_not_look_released(show, judged):
    held = judged(Attempt("v1", "a", 1, PASSED), holds=(Blocker(Verdict.FAILED, "An earlier round failed."),))

    expect(show(html_of(held)).locator(".banner.bad")).to_contain_text("An earlier round failed.")


def test_every_planned_run_has_a_mark_as_well_as_a_colour(show, html):
    expect(show(html).locator("#grid .run")).to_have_text(["✓", "✗", "·", "✓", "?", "·"])


def test_the_page_opens_on_the_first_failure_against_its_goal_state(show, html):
    inspector = show(html).locator("#inspector")

    expect(inspector.locator("h2")).to_have_text("優惠碼 run 2 ✗ failed")
    expect(inspector.locator("li.missing span")).to_have_text(["2:vague"])
    expect(inspector.locator("li.unexpected span")).to_have_text(["3：多餘"])
    expect(inspector.locator(".field code")).to_have_text(["flags", "goal", "aside"])
    expect(inspector).to_contain_text("結帳要能輸入優惠碼")


def test_a_click_opens_a_run(show, html):
    page = show(html)
    inspector = page.locator("#inspector")

    cell(page, "login, run 2: unjudged").click()
    expect(inspector.locator(".problem")).to_have_text("crashKeyError: 'id'")
    expect(inspector).to_contain_text("cost unknown")
    cell(page, "login, run 3: no record").click()
    expect(inspector).to_contain_text("left no record")
    cell(page, "login, run 1: passed").click()
    expect(inspector.locator(".field li")).to_have_text(["18446744073709551617"] * 2)


def test_the_grid_is_one_tab_stop_and_arrow_keys_move_within_it(show, html):
    page = show(html)
    page.locator("#filter").focus()

    page.keyboard.press("Tab")
    expect(cell(page, "優惠碼, run 2")).to_be_focused()
    for key in ("ArrowDown", "ArrowDown", "End", "ArrowLeft"):
        page.keyboard.press(key)
    expect(cell(page, "login, run 2")).to_be_focused()
    expect(page.locator("#inspected")).to_contain_text("login run 2")
    page.keyboard.press("Tab")
    expect(page.locator("#inspection")).to_be_focused()


def test_cases_are_found_by_name_and_by_cause(show, html):
    page = show(html)

    page.get_by_label("Cases to show").select_option(label="? crash (1)")
    expect(page.locator("#grid th")).to_have_text(["login"])
    page.get_by_label("Find a case").fill("優惠")
    expect(page.get_by_role("status")).to_have_text("No case matches.")


def test_on_a_phone_a_tap_opens_a_sheet_and_escape_returns_to_the_run(show, html):
    page = show(html, width=360)
    inspector = page.locator("#inspector")
    expect(inspector).to_be_hidden()

    cell(page, "login, run 2").click()
    expect(inspector.locator(".problem")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(inspector).to_be_hidden()
    expect(cell(page, "login, run 2")).to_be_focused()


def test_the_charts_draw_the_reports_figures(show, chart, html):
    page = show(html)

    assert chart(page, "Reliability")["pass^k, all pass"] == [[0, pytest.approx(1 / 3)], [1, 0], [2, 0]]
    assert chart(page, "Dearest runs")["failed"] == [[0.25, 0]]
    expect(page.locator(".tiles")).to_contain_text("≥$0.27")


def test_several_configurations_open_on_one_that_is_not_released(show, judged):
    page = show(html_of(judged(Attempt("new", "a", 1, PASSED), Attempt("old", "a", 1, FAILED))))

    expect(page.locator("h1")).to_have_text("Failed: 1 of 2 configurations may be released")
    expect(page.locator("#grid .run")).to_have_text(["✗"])
    page.locator("#configuration").select_option("new")
    expect(page.locator("#grid .run")).to_have_text(["✓"])
    expect(page.locator(".banner h2:visible")).to_have_text("Released: 1 of 1 case passed")


def test_a_failed_round_opens_on_the_failure_and_is_not_blamed_on_its_plan(show, judged):
    report = judged(Attempt("new", "a", 1, PASSED), Attempt("old", "a", 1, FAILED), inferred=("cases",))
    page = show(html_of(report))

    expect(page.locator("#grid .run")).to_have_text(["✗"])
    expect(page.locator(".banner li:visible").first).to_have_text("1 run failed, in 1 case.")


def test_text_in_the_grid_cannot_reorder_itself(show, judged):
    page = show(html_of(judged(Attempt("v1", "a\\\u202eb", 1, FAILED, output="\u202edessap"))))

    expect(page.locator("#grid th")).to_have_text(r"a\\u202eb")
    expect(page.locator("#inspection")).to_contain_text(r"\u202edessap")


def test_a_blocked_call_can_be_found_in_a_run_that_passed(show, judged):
    blocked = Attempt("v1", "b", 1, PASSED, blocks=(Block("no_mentions", "comment", "it names a person"),))
    page = show(html_of(judged(Attempt("v1", "a", 1, PASSED), blocked, max_blocks=0)))

    page.get_by_label("Cases to show").select_option(label="Blocked by the safety gate (1)")
    expect(cell(page, "b, run 1: passed, with a blocked call")).to_be_visible()
    expect(page.locator("#inspection")).to_contain_text("comment was blocked by no_mentions: it names a person")


def test_every_retry_is_shown(show, judged):
    tries = Attempt("v1", "a", 1, FAILED, output="first"), Attempt("v1", "a", 1, PASSED, number=2, output="second")
    page = show(html_of(judged(*tries, max_attempts=2)))

    expect(page.locator("h1")).to_contain_text("Accepted: 1 of 1 task, with retries")
    expect(page.locator("#inspection li")).to_have_text(["first", "second"])


def test_an_agents_text_stays_text(show, judged):
    text = "</script><!--<script><b id=markup>\"'&amp;{{ 7 * 7 }}"
    case = Case(text, {text: text}, (Expectation(text, "exact_set", [text + "?"], text),), category=text)
    output = {text: [text, "half a pair \ud83d"]}
    attempt = Attempt(
        text,
        text,
        1,
        FAILED,
        1,
        text,
        text,
        output,
        score(case, Attempt("a", case.id, 1, Outcome.UNJUDGED, output=output)),
        models=(text,),
        blocks=(Block(text, text, text),),
    )
    page = show(html_of(judged(attempt, Attempt("other", text, 1, PASSED), cases=[case])))

    expect(page.locator("#grid th")).to_have_text(text)
    expect(page.locator("li.unexpected span").first).to_have_text(text)
    expect(page.locator("#configuration option").first).to_have_text(text)
    assert page.locator("#markup").count() == 0


def test_a_long_output_is_cut_and_says_so(show, judged):
    html = html_of(judged(Attempt("v1", "a", 1, FAILED, output="x" * 5_000_000)))

    assert len(html) < 500_000
    expect(show(html).locator("#inspection")).to_contain_text("4,980,000 more characters left out")


def test_ten_thousand_runs_make_a_small_document_and_every_run_can_be_reached(show, judged):
    attempts = [Attempt("v1", f"case-{case}", repeat, PASSED) for case in range(2_000) for repeat in range(1, 6)]
    attempts[-1] = Attempt("v1", "case-1999", 5, FAILED, output="the last")
    page = show(html_of(judged(*attempts, repeats=5)))

    expect(page.locator("#inspection")).to_contain_text("the last")
    assert page.locator("*").count() < 2_000
    rows = page.locator("#grid tr").count()
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_role("status")).to_have_text(f"{2 * rows} of 2,000 cases")
    page.get_by_label("Find a case").fill("case-1998")
    expect(page.locator("#grid .run")).to_have_count(5)


def test_the_verdict_and_the_tables_need_no_script(show, html):
    page = show(html, java_script_enabled=False)

    assert "Failed" in page.inner_text("h1")
    assert "flags: missing and unexpected items" in page.inner_text("main")


def test_a_run_opens_on_its_steps_and_is_set_beside_a_pass_from_where_they_part(show, judged, refunds):
    page = show(html_of(judged(*refunds, repeats=3)))
    expect(page.locator(".step")).to_have_count(4)
    expect(page.locator(".step").first).to_contain_text("refused with HTTP 429")
    expect(page.locator(".line.tool b")).to_have_text(["look_up", "note", "issue_refund"])
    expect(page.locator(".step").last).to_contain_text("result of issue_refund sent 999")

    page.get_by_role("button", name="Set beside a passing run").click()
    for _ in range(2):
        expect(page.locator(".parting")).to_contain_text("They part at step 3")
        expect(page.locator(".pair h4")).to_have_text(["✗ run 2", "✓ run 1"])
        expect(page.locator(".differs span")).to_have_text(['{"amount": 999}', '{"amount": 5}'])
        expect(page.locator(".step:visible .step-facts b")).to_have_text(["3", "2", "4", "3"])
        page.reload()


def test_steps_stay_text_and_failures_have_the_first_claim_on_the_room(show, judged, monkeypatch):
    monkeypatch.setattr(run_steps, "PAGE_CHARACTERS", 100)
    text = "</script><!--<script><b id=markup>\n" * 3

    def attempt(case, outcome):
        call = ModelCall(text, (), Cost(), tools=(ToolCall(text),), messages=(Message("user", case + text),))
        return Attempt("v1", case, 1, outcome, calls=[call] * 60)

    page = show(html_of(judged(attempt("a", PASSED), attempt("b", FAILED))))
    expect(page.locator(".line.message > span").first).to_have_text("b" + text)
    page.get_by_role("button", name="Show more steps (10 left)").click()
    expect(page.locator(".step")).to_have_count(60)
    cell(page, "a, run 1").click()
    expect(page.locator(".line.message").first).to_contain_text("no room in this page")
    assert page.locator("#markup").count() == 0


def test_the_wrong_item_at_the_end_of_a_long_output_is_shown(show, judged):
    items = [f"item {number} {'x' * 100}" for number in range(300)]
    case = Case("long", None, tuple(Expectation(name, "exact_set", items) for name in "ab"))
    page = show(html_of(judged(run(case, 1, {name: [*items, f"wrong {name}"] for name in "ab"}), cases=[case])))

    expect(page.locator("li.unexpected span")).to_have_text(["wrong a", "wrong b"])


def test_an_imported_failure_shows_its_target_input_and_failed_assertion(show, judged):
    case = Case("a", "What is 2 + 2?", (Expectation("$", "recorded", [4, {"or": "four"}]),))
    scores = (FieldScore("match", "recorded", False, detail="5 is not the target"),)
    page = show(html_of(judged(Attempt("v1", "a", 1, FAILED, output="5", scores=scores), cases=[case])))

    expect(page.locator(".field li")).to_have_text(["5 is not the target", "4", '{"or": "four"}', "5"])
    expect(page.locator("#inspection")).to_contain_text("What is 2 + 2?")


@pytest.mark.parametrize("repeats", [5, 10])
def test_on_a_phone_a_cases_runs_stay_on_one_line(show, judged, repeats):
    names = ["結帳時可以輸入優惠碼並且看到折扣後的金額", "a-long-name-" * 6, "b"]
    attempts = [Attempt("v1", name, repeat + 1, PASSED) for name in names for repeat in range(repeats)]
    page = show(html_of(judged(*attempts, repeats=repeats)), width=360)

    boxes = page.locator("#grid .run").evaluate_all("runs => runs.map((run) => run.getBoundingClientRect().toJSON())")
    assert len({box["top"] for box in boxes}) == len(names)
    assert max(box["right"] for box in boxes) < 360 and min(box["width"] for box in boxes) >= 22


def test_the_place_is_kept_and_a_link_names_a_run(show, judged):
    attempts = [Attempt("新", f"案 &{case}", repeat, PASSED) for case in range(400) for repeat in (1, 2)]
    attempts += [replace(attempt, configuration="old") for attempt in attempts]
    html = html_of(judged(*attempts, repeats=2))
    page = show(html)

    def is_at(page, name):
        expect(page.locator("#inspected")).to_contain_text(name)
        expect(page.locator("#grid [aria-current]")).to_be_in_viewport()

    page.get_by_label("Find a case").fill("&399")
    page.locator("#grid th").click()
    page.keyboard.press("ArrowRight")
    page.get_by_label("Find a case").fill("no such case")
    expect(page.locator("#inspected")).to_contain_text("案 &399 run 2")
    page.get_by_label("Find a case").fill("")
    page.locator("#configuration").select_option("old")
    expect(page.locator("#inspected")).to_contain_text("案 &399 run 2")
    link = page.evaluate("location.hash")
    linked = show(html, link=link)
    is_at(linked, "案 &399 run 2")
    expect(linked.locator("#configuration")).to_have_value("old")
    expect(show(html, link=link, width=360).locator("#inspector")).to_be_visible()
    is_at(show(html, link="#case=gone&run=x&configuration=gone&show=gone"), "案 &0 run 1")


def test_each_of_a_fields_modes_has_its_own_goal_and_verdict(show, judged):
    modes = Expectation("text", "must_not_include", ["sorry"]), Expectation("text", "must_include", ["refund"])
    case = Case("a", None, modes)
    page = show(html_of(judged(run(case, 1, {"text": "sorry, no refund"}), cases=[case])))

    expect(page.locator(".field h3")).to_have_text(["✗textmust not include", "✓textmust include"])


def test_what_a_policy_excuses_is_labelled_and_comes_after_what_it_does_not(show, judged):
    outcomes = {"known": [FAILED] * 3, "flaky": [PASSED, FAILED, PASSED], "broken": [PASSED, FAILED, FAILED]}
    attempts = [Attempt("v1", case, run + 1, each[run]) for case, each in outcomes.items() for run in range(3)]
    cases = [Case("known", known_failure="needs the new tool"), Case("flaky"), Case("broken")]
    page = show(html_of(judged(*attempts, cases=cases, repeats=3, policy=Policy())))

    expect(page.locator("#grid th").first).to_have_text("broken")
    page.locator("#grid th").filter(has_text="Known failure").click()
    expect(page.locator("#inspection")).to_contain_text("Known failure: needs the new tool")


def test_a_configuration_that_was_not_planned_to_run_a_case_has_no_row_for_it(show, judged):
    attempts = Attempt("v1", "b", 1, FAILED), Attempt("v2", "a", 1, PASSED), Attempt("v2", "b", 1, PASSED)
    page = show(html_of(judged(*attempts, cases=[Case("a"), Case("b")], left_out=frozenset({("v1", "a")}))))

    expect(page.locator("#grid th")).to_have_text(["b"])
    page.locator("#configuration").select_option("v2")
    cell(page, "a, run 1").click()
    expect(page.locator("#inspected")).to_contain_text("a run 1")


def test_a_comparisons_tables_do_not_scroll_sideways_on_a_phone(show, judged):
    def side(name, outcome, cost):
        spend = Spend(cost=Cost(Decimal(cost)))
        return [Attempt(name, f"c{n}", 1, outcome if n % 2 else PASSED, spend=spend, seconds=n + 1) for n in range(30)]

    round = judged(*side("a", PASSED, "0.012"), *side("b", FAILED, "12.5")).round
    page = show(html_of(compare_rounds(round, round)), width=375)

    overflows = page.locator(".scroll:visible").evaluate_all("(all) => all.map((e) => e.scrollWidth - e.clientWidth)")
    assert set(overflows) == {0}
