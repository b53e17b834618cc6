from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from outlay.reports import figures
from outlay.reports.document import Bullets, Span, Table
from outlay.reports.markdown import to_markdown
from outlay.reports.terminal import columns_of, to_text

WORDS = st.text("ab 報表\x1b\n", max_size=120)


@given(st.lists(st.tuples(WORDS, WORDS, st.just("$1,234.00")), max_size=3), WORDS)
def test_text_fits_80_columns_and_holds_no_control_character(rows, line):
    lines = to_text([Span(line), Bullets([line]), Table(["A", "B", "Cost"], rows, "llr")]).split("\n")

    assert all(columns_of(each) <= 80 and each.isprintable() for each in lines)
    assert sum("$1,234.00" in each for each in lines) == len(rows)


def test_chinese_text_lines_up():
    assert to_text([Table([], [["報表", "1"], ["shop", "22"]], "lr")]) == "報表   1\nshop  22\n"


@given(st.text("a1 .)_*`[]()<>!|#-+=~\\&;:/@", min_size=1, max_size=12).filter(str.strip))
def test_users_text_stays_text_in_markdown(text):
    tokens = MarkdownIt().enable("table").parse(to_markdown([Span(text), Bullets([text]), Table([text], [])]))

    inlines = [token.children for token in tokens if token.type == "inline"]
    assert [[child.type for child in children] for children in inlines] == [["text"]] * 3
    assert {children[0].content.replace("\u2060", "") for children in inlines} == {text.strip()}


@pytest.mark.parametrize(
    ("amount", "text"), [("0", "$0.00"), ("0.0012", "$0.0012"), ("0.05", "$0.05"), ("1234.567", "$1,234.57")]
)
def test_a_small_amount_never_reads_as_free(amount, text):
    assert figures.money(Decimal(amount)) == text


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert [figures.percent(share) for share in (0, 0.0001, 0.9999, 1)] == ["0%", "<1%", "99%", "100%"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Run `outlay doctor`, or `--json` with `trace: full`.", ["outlay doctor", "--json", "trace: full"]),
        ("a `stray and `outlay why` *x*", ["outlay why"]),
        ("`outlay @someone` `--a|b` `outlay``--json` `rm -r`", []),
    ],
)
def test_markdown_shows_only_a_command_as_code(text, code):
    (inline,) = MarkdownIt().parseInline(to_markdown([Span(text)]).strip())

    assert [each.content for each in inline.children if each.type != "text"] == code


def test_markdown_fits_a_pull_request_comment_and_keeps_its_caveats():
    text = to_markdown([Span("RELEASED", "good"), Table(["Case"], [["x" * 100]] * 5000), Bullets(["a caveat"])])

    assert len(text) < 65_536
    assert text.startswith("**RELEASED**") and "more rows; `--json` has them all.\n\n- a caveat" in text


def test_a_duration_too_large_for_a_float_is_still_shown():
    assert figures.duration(float(Decimal("1e400"))) == "over 30,000 years"


@pytest.mark.parametrize("text", ["@all", "#12", "GH-12", "https://example.com", ":tada:"])
def test_github_does_not_act_on_users_text(text):
    assert text not in to_markdown([Span(f"see {text}")])
