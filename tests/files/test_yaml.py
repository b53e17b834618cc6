import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlay import OutlayError
from outlay.files.yaml import load_yaml

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**12), 10**12)
    | st.text(st.characters(codec="utf-8", categories="LNP")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc中", max_size=4), inner, max_size=3),
)


@pytest.mark.parametrize("typed", ["no", "on", "1:30", "007", "2026-09-16", "0x1f", "1_000", ".inf"])
def test_what_only_yaml_would_convert_stays_text(write, typed):
    assert load_yaml(write("a.yaml", f"[{typed}]")).plain() == [typed]


def test_a_string_is_as_it_was_typed(write):
    assert load_yaml(write("a.yaml", "[1.10, TRUE, null, 1e3]")).strings("values") == ("1.10", "TRUE", "null", "1e3")


def test_aliases_and_merges_work(write):
    text = "a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}\n"

    assert load_yaml(write("a.yaml", text)).plain()["b"] == {"x": 1, "y": 3}


def laughs():
    return "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


def deep_aliases():
    return "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [[[*a{n - 1}]]]\n" for n in range(1, 600))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "a.yaml:3: the key 'a' appears twice"),
        ("a: 1\n\tb: 2\n", "a.yaml:2: not valid YAML"),
        ("a: &a [*a]", "has no anchor above it"),
        ("a: 1\n---\nb: 2\n", "more than one YAML document"),
        ("[" * 100_000, "nest"),
        (deep_aliases(), "nest more than 100 deep"),
        (laughs(), "with its aliases written out"),
        ("名: 稱".encode("big5"), "not UTF-8"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_with_its_cause(write, text, message):
    with pytest.raises(OutlayError, match=message):
        load_yaml(write("a.yaml", text))


@given(JSON)
def test_json_means_the_same_as_yaml(write, value):
    assert load_yaml(write("a.yaml", json.dumps([value], ensure_ascii=False))).plain() == [value]


@given(st.text("ab:-[]{},&*!|>'\"#?% \n\t<0", max_size=30))
def test_any_text_is_read_or_refused_with_its_file(write, text):
    path = write("a.yaml", text)
    try:
        json.dumps(load_yaml(path).plain())
    except OutlayError as error:
        assert error.problems[0].file == path


@pytest.mark.parametrize("text", ["! grep -q secret", "!include prompt.md", "修正 fix bug #12 in the cart"])
def test_text_that_yaml_would_cut_short_is_refused_until_it_is_quoted(write, text):
    with pytest.raises(OutlayError, match=r"a\.yaml:2: YAML takes .* in quotes"):
        load_yaml(write("a.yaml", f"first: 1 #1 is a comment\nkey: {text}\n"))

    assert load_yaml(write("a.yaml", f"key: '{text}' #2\nn: !!str 1 # 3\n")).plain() == {"key": text, "n": "1"}


@pytest.mark.parametrize(
    "text", ["- id:\xa0a\n  note: one\n", "a:\n\xa0\xa0b: 1\n", "a:\n  b: 1\n  c:\u3000x\n  d: 2\n"]
)
def test_a_pasted_space_in_the_layout_is_named(write, text):
    with pytest.raises(OutlayError, match=r"space \(U\+(00A0|3000)\)"):
        load_yaml(write("a.yaml", text))


def test_a_whole_number_may_have_a_point(write):
    whole, fraction = load_yaml(write("a.yaml", "[3.0, 3.5]")).items("it")

    assert repr(whole.integer("calls")) == "3"
    with pytest.raises(OutlayError, match="whole number"):
        fraction.integer("calls")
