import json

import pytest

from outlay import Attempt, Outcome, OutlayError
from outlay.graders import registry
from outlay.graders.cases import case_from_json, case_to_json, load_cases
from outlay.graders.registry import outcome_of

DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}


def score(case, output):
    return registry.score(case, Attempt("a", case.id, 1, Outcome.UNJUDGED, output=output))


def case_with(**fields):
    return case_from_json({"id": "c", "goal_state": fields})


@pytest.mark.parametrize(
    ("path", "output", "passed"),
    [
        ("items[0].sku", {"items": [{"sku": 7}]}, True),
        ("items.1.sku", {"items": [0, {"sku": 7}]}, True),
        ("rows[1][-1]", {"rows": [[], [0, 7]]}, True),
        ("$[0]", [7], True),
        ("$.n", {"n": 7}, True),
        ("a.b[0]", {"a": {"b[0]": 7}}, True),
        ("items[1]", {"items": [7]}, False),
        ("text[0]", {"text": "7"}, False),
    ],
)
def test_a_path_may_index_lists(path, output, passed):
    assert score(case_with(**{path: {"mode": "number", "value": 7}}), output)[0].passed is passed


def test_one_field_may_have_several_modes():
    case = case_with(
        reply=[
            {"mode": "must_include", "keywords": ["sorry"], "ignore_case": True},
            {"mode": "must_not_include", "keywords": ["today", "never"]},
        ]
    )

    assert case_from_json(case_to_json(case)) == case
    found = score(case, {"reply": "Sorry. It comes today."})
    assert [(each.passed, each.unexpected) for each in found] == [(True, ()), (False, ("today",))]


def test_an_output_alone_cannot_pass_rules_on_tools():
    case = case_from_json({"id": "c", "goal_state": {"$": {"mode": "equals", "value": 1}}, "tools": {"never": "x"}})

    assert [outcome_of(score(case, output)) for output in (1, 2)] == [Outcome.UNJUDGED, Outcome.FAILED]


@pytest.mark.parametrize(
    ("expectation", "value", "passed"),
    [
        ({"mode": "exact_set", "values": ["a b", "3:x"]}, ["３：x", " a   b ", "a b"], True),
        ({"mode": "exact_set", "values": ["a"]}, ["A"], False),
        ({"mode": "exact_set", "values": [1, 2]}, [2, 1], True),
        ({"mode": "exact_set", "values": []}, [], True),
        ({"mode": "exact_set", "values": ["19.90", "2.0"]}, [19.9, 2], True),
        ({"mode": "exact_set", "values": ["1.10"]}, ["1.1"], False),
        ({"mode": "exact_set", "values": [1]}, [True], False),
        ({"mode": "must_include", "keywords": []}, [None, {"text": ""}, []], False),
        ({"mode": "must_include", "keywords": ["refund"]}, {"refund": None, "plan": "none"}, False),
        ({"mode": "must_include", "keywords": ['say "no"']}, [{"text": 'say\n"no"'}], True),
        ({"mode": "must_include", "keywords": ["過期"]}, ["處理過期的碼"], True),
        ({"mode": "must_include", "keywords": ["ab"]}, ["a", "b"], False),
        ({"mode": "must_include", "keywords": []}, "anything", True),
        ({"mode": "must_include", "keywords": []}, [" "], False),
        ({"mode": "equals", "value": {"a": [1, "x"]}}, {"a": [1.0, " x"]}, True),
        ({"mode": "equals", "value": 1}, True, False),
        ({"mode": "equals", "value": {"a": ["Straße"]}, "ignore_case": True}, {"a": ["STRASSE"]}, True),
        ({"mode": "exact_set", "values": ["a", "B"], "ignore_case": True}, ["b", "A", "a"], True),
        ({"mode": "must_include", "keywords": ["Sorry"], "ignore_case": True}, "so SORRY", True),
        ({"mode": "regex", "pattern": "^t-1$", "ignore_case": True}, "T-1", True),
        ({"mode": "must_not_include", "keywords": ["promise"]}, {"promise": ["I PROMISE"]}, True),
        ({"mode": "must_not_include", "keywords": ["promise"], "ignore_case": True}, [{"a": "I PROMISE"}], False),
        ({"mode": "number", "value": 1, "tolerance": 0.1}, 1.1, True),
        ({"mode": "number", "value": 1, "tolerance": 0.1}, 1.1001, False),
        ({"mode": "number", "value": -200, "tolerance": "1%"}, " -198 ", True),
        ({"mode": "number", "value": -200, "tolerance": "1%"}, -197.9, False),
        ({"mode": "number", "value": 19.9}, "19.90", True),
        ({"mode": "number", "value": 1, "tolerance": 5}, True, False),
        ({"mode": "number", "value": 1, "tolerance": 5}, float("nan"), False),
        ({"mode": "number", "value": 1, "tolerance": 5}, "about 1", False),
        ({"mode": "equals", "value": None}, None, True),
        ({"mode": "regex", "pattern": r"^T-\d+$"}, "T-12", True),
        ({"mode": "regex", "pattern": r"^T-\d+$"}, "T-", False),
        ({"mode": "json_schema", "schema": SCHEMA}, {"n": 1}, True),
        ({"mode": "json_schema", "schema": SCHEMA}, {"n": "1"}, False),
        ({"mode": "json_schema", "schema": {"multipleOf": 0.01}}, 0.07, True),
        ({"mode": "json_schema", "schema": {"multipleOf": 0.01}}, 0.075, False),
        ({"mode": "json_schema", "schema": {"multipleOf": 0.01}}, float("inf"), False),
        ({"mode": "json_schema", "schema": {"items": {"minimum": 0, "maximum": 1}}}, [float("nan")], False),
        ({"mode": "json_schema", "schema": {"$ref": "#/$defs/n", "$defs": {"n": SCHEMA}, "x-by": "us"}}, {}, False),
        ({"mode": "json_schema", "schema": {"$schema": DRAFT_7, "dependencies": {"a": ["b"]}}}, {"a": 1}, False),
        ({"mode": "json_schema", "schema": {"$schema": DRAFT_4, "additionalProperties": False}}, {"a": 1}, False),
        ({"mode": "ignore"}, "anything", None),
    ],
)
def test_each_mode(expectation, value, passed):
    case = case_with(f=expectation)

    assert score(case, {"f": value})[0].passed is passed
    assert case_from_json(json.loads(json.dumps(case_to_json(case)))) == case


def test_a_set_reports_what_is_missing_and_unexpected():
    (found,) = score(case_with(f={"mode": "exact_set", "values": ["a", "b"]}), {"f": ["b", "c"]})

    assert (found.missing, found.unexpected, found.matched) == (("a",), ("c",), 1)


@pytest.mark.parametrize("output", [{}, "sorry, I cannot", []])
def test_a_field_that_the_output_lacks_never_passes(output):
    assert outcome_of(score(case_with(f={"mode": "exact_set", "values": []}), output)) is Outcome.FAILED


def test_a_field_can_be_a_path_or_the_whole_output():
    case = case_with(**{"a.b": {"mode": "equals", "value": 1}, "$": {"mode": "regex", "pattern": "b"}})

    assert outcome_of(score(case, {"a": {"b": 1}})) is Outcome.PASSED


def test_nothing_passes_on_ignored_or_ungraded_fields():
    ignored, judged = {"mode": "ignore"}, {"mode": "judge", "rubric": "kind"}

    assert outcome_of(score(case_with(f=ignored), {"f": 1})) is Outcome.UNJUDGED
    assert outcome_of(score(case_with(f=judged, g={"mode": "equals", "value": 1}), {"g": 1})) is Outcome.UNJUDGED


@pytest.mark.parametrize("reference", ["http://127.0.0.1:9/schema.json", "#/$defs/n", "#/required", "#/required/x"])
def test_a_schema_refers_only_to_its_own_parts(reference):
    with pytest.raises(OutlayError, match="which it does not hold"):
        case_with(f={"mode": "json_schema", "schema": {"required": ["n"], "items": {"$ref": reference}}})


def test_a_folder_gives_the_cases_of_every_kind_of_file(write, home):
    write("cases/a.csv", "id\na\n")
    write("cases/b.ndjson", '{"id": "b"}')
    write("cases/README.txt", "About these cases")
    write("cases/.draft/d.yaml", "id: d")
    (home / "cases/linked").symlink_to(write("elsewhere/c.yaml", "id: c").parent, target_is_directory=True)

    assert [case.id for case in load_cases(home / "cases")] == ["a", "b", "c"]


def test_a_folder_of_bad_files_stops_at_the_limit_of_errors(write, home):
    for name in "abc":
        write(f"cases/{name}.jsonl", "x\n" * 60)

    with pytest.raises(OutlayError) as refusal:
        load_cases(home / "cases")

    assert len(set(refusal.value.problems)) == len(refusal.value.problems) == 51


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
def test_a_repeated_key_never_drops_a_check(write, name):
    goal = '{"f": {"mode": "equals", "value": 1}, "f": {"mode": "ignore"}}'
    cell = goal.replace('"', '""')
    text = f'id,goal_state\na,"{cell}"' if name == "a.csv" else f'{{"id": "a", "goal_state": {goal}}}'

    with pytest.raises(OutlayError, match="the key 'f' appears twice"):
        load_cases(write(name, text))


def test_every_kind_of_file_gives_the_same_cases(write):
    goal = {"f": {"mode": "exact_set", "values": ["no", "1:30", "1.10"]}}
    record = {"id": "007", "input": {"q": "嗨"}, "goal_state": goal}
    text = "id: 007\nnote: x\ninput: {q: 嗨}\ngoal_state:\n  f: {mode: exact_set, values: [no, 1:30, 1.10]}\n"
    cell = json.dumps(goal).replace('"', '""')
    paths = [
        write("folder/sub/a.yml", text).parent.parent,
        write("a.json", json.dumps([record])),
        write("a.jsonl", f"\ufeff{json.dumps(record)}\r\n\r\n"),
        write("a.csv", f'My cases\n\nID;Input;Goal State\n007;"{{""q"": ""嗨""}}";"{cell}"\n;;\n'),
    ]

    assert [load_cases(path) for path in paths] == [(case_from_json(record),)] * 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id: a\ngoalstate: {}", ":2: unknown key 'goalstate' in a case; did you mean goal_state"),
        ("id: a\ngoal_state:\n  f: {mode: exact, values: []}", ":3: unknown mode 'exact'"),
        ("id: a\ngoal_state:\n  f: {mode: exact_set, keywords: []}", "unknown key 'keywords'"),
        ("id: a\ngoal_state:\n  f: {mode: exact_set}", "has no `values`"),
        ("id: a\ngoal_state:\n  f: {mode: exact_set, values: [3: conflict]}", "must be text"),
        ("id: a\ngoal_state:\n  f: {mode: must_include, keywords: ['']}", "empty string"),
        ("id: a\ngoal_state:\n  f: {mode: regex, pattern: '('}", "not a regular expression"),
        ("id: a\ngoal_state:\n  f: {mode: json_schema, schema: {type: text}}", "not a JSON Schema"),
        ("id: a\ngoal_state:\n  f: {mode: json_schema, schema: {items: {require: [n]}}}", "did you mean required"),
        ("id: a\ngoal_state:\n  f: {mode: json_schema, schema: {}}", "would accept anything"),
        ("id: a\ngoal_state:\n  f: {mode: regex, pattern: ''}", "would accept anything"),
        ("id: a\ngoal_state:\n  f:\n    mode:", ":4: mode is empty"),
        ("id: a\ncheck: []", "would accept anything"),
        ("- id: a\n- id: a", ":2: a second case has the id 'a'"),
        ("input: 1", "has no `id`"),
        ("[]", "there are no cases"),
        ("", "the file is empty"),
    ],
)
def test_a_slip_in_a_case_is_an_error(write, text, message):
    with pytest.raises(OutlayError, match=message):
        load_cases(write("a.yaml", text))


@pytest.mark.parametrize("mode", ["regex", "json_schema"])
def test_a_pattern_that_backtracks_without_end_is_stopped(monkeypatch, mode):
    monkeypatch.setattr("outlay.graders.patterns.MAX_SECONDS", 0.05)
    argument = {"pattern": "^(a|aa)+$"}
    case = case_with(reply={"mode": mode, **(argument if mode == "regex" else {"schema": argument})})

    assert [outcome_of(score(case, {"reply": text})) for text in ("aaa", "b")] == [Outcome.PASSED, Outcome.FAILED]
    with pytest.raises(OutlayError, match="took over"):
        score(case, {"reply": "a" * 99 + "!"})


def test_a_boolean_in_a_set_may_be_typed_in_any_case_and_is_no_number(write):
    [case] = load_cases(write("cases.yaml", "{id: a, goal_state: {$: {mode: exact_set, values: [True]}}}"))

    assert [outcome_of(score(case, [item])) for item in (True, 1)] == [Outcome.PASSED, Outcome.FAILED]


def test_a_case_file_that_notepad_renamed_is_not_passed_over(write):
    write("cases/b.yaml.txt", "id: b")
    write("cases/notes.txt", "anything")

    with pytest.raises(OutlayError, match=r"rename it to b\.yaml"):
        load_cases(write("cases/a.yaml", "id: a").parent)


def test_an_error_in_a_json_file_names_its_case(write):
    cases = [{"id": "sound", "check": "true"}, {"id": "slip", "goal_state": {"n": {"mode": "equal"}}}]

    with pytest.raises(OutlayError, match="in the case 'slip', unknown mode"):
        load_cases(write("cases.json", json.dumps(cases)))


def test_a_space_after_a_comma_makes_no_new_category(write):
    assert load_cases(write("cases.csv", "id, category\na, billing\n"))[0].category == "billing"


def test_a_cell_that_only_opens_with_a_bracket_is_text(write):
    cases = load_cases(write("cases.csv", "id,input\na,[URGENT] cannot log in\nb,[1]\n"))

    assert [case.input for case in cases] == ["[URGENT] cannot log in", [1]]


def test_half_a_character_is_refused_with_its_line(write):
    with pytest.raises(OutlayError, match=r"cases\.jsonl:1: a text holds half of a character"):
        load_cases(write("cases.jsonl", r'{"id": "a", "input": "cut \ud83d"}'))
