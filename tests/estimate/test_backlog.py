import pytest

from outlay import OutlayError, forecast, forecast_backlog, history
from tests.estimate.histories import corrected, original, specs, write_history

SKEWED = specs(2, 100, 200, 400, 800, 1600, 3200, 6400)


def test_a_total_uses_means_and_is_tighter_than_its_parts(write):
    write_history(*SKEWED)
    path = write("backlog.csv", "spec\n" + "".join(f"next-{n}\n" for n in range(20)))

    total, one = forecast_backlog(path, spec_level=2).total, forecast(2)

    assert total.centre > 1.5 * 20 * one.median_work_metric
    assert total.low < total.centre < total.high
    assert total.high / total.low < one.range.high / one.range.low


def test_the_burndown_follows_the_captures(write, cli):
    write_history(*SKEWED, corrected("b", 2, 50, "2"), corrected("a", 2, 70, "3"), corrected("b", 2, 5, "0.5"))
    path = write("backlog.csv", "spec,spec_level\nA,2\nb,2\nc,2\n")

    answer = cli.json("forecast", "--backlog", path)

    steps = [(step["spec"], step["specs_left"], step["spent"]) for step in answer["burndown"]]
    assert steps == [("", 3, 0), ("a", 2, 70), ("b", 1, 125)]
    assert answer["specs"] == {"planned": 3, "done": 2, "left": 1}
    assert answer["spent"]["cost"]["total"] == "5.5"
    assert answer["total"]["expected"] == 125 + answer["left"]["work_metric"]["expected"]
    assert history(backlog=path).backlog == forecast_backlog(path)
    assert "Burndown" in cli("history", "--backlog", path, "--format", "text").stdout


def test_a_name_matches_however_its_accents_are_stored(write):
    write_history(*SKEWED, corrected("caf\u00e9", 2, 50))

    assert forecast_backlog(write("backlog.csv", "spec\nCafe\u0301\nb\n")).now.specs_left == 1


def test_with_too_little_history_the_total_is_unknown_and_not_a_sum_of_seeds(write, cli):
    path = write("backlog.csv", "spec,spec_level\na,2\n")

    answer = forecast_backlog(path).to_json()

    assert (answer["status"], answer["total"]) == ("insufficient", None)
    assert "three captured cycles" in cli("forecast", "--backlog", path, "--format", "text").stdout


def test_a_spec_that_the_original_counted_is_done_but_not_added(write):
    write_history(*SKEWED, original("a", 2, 999_999))

    report = forecast_backlog(write("backlog.csv", "spec\na\n"))

    assert (report.now.specs_left, report.now.spent) == (0, 0)
    assert "counted another way" in report.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffQ3 plan\r\n\r\nTasks;Spec;Level\r\n4; cart ;L2\r\n;;\r\n;login;level 1\r\n",
        "spec,level,tasks\ncart,2,4\nlogin,1,\nTotal,,4\n",
        "Spec Slug\tSpec Level\tN Tasks\tOwner\ncart\t2.0\t4\tme\nlogin\t1\t\t\n",
    ],
)
def test_a_backlog_as_people_save_it_reads_like_a_clean_one(write, text):
    write_history(*SKEWED)
    clean = write("clean.csv", "spec,spec_level,n_tasks\ncart,2,4\nlogin,1,\n")

    assert forecast_backlog(write("saved.csv", text)) == forecast_backlog(clean)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("spec,level\na,big\n", "backlog.csv:2: spec_level is 'big'"),
        ("spec\na\nA\n", "also on line 2"),
        ("spec,level\n,2\n", "spec is blank"),
        ("name,level\na,2\n", "no column spec"),
        ("spec,level\n", "no specs"),
    ],
)
def test_a_bad_backlog_is_refused_with_its_cause(write, text, cause):
    with pytest.raises(OutlayError, match=cause):
        forecast_backlog(write("backlog.csv", text))


def test_a_misnamed_column_is_warned_of(write):
    report = forecast_backlog(write("backlog.csv", "spec,lvl,tasks\na,2,9\n"))

    assert "the backlog has no column spec_level; not read: lvl" in report.warnings


def test_a_level_given_as_text_is_not_a_level_of_its_own():
    with pytest.raises(TypeError):
        forecast("2")


@pytest.mark.parametrize("levels", [("", "", ""), (3, 3, 6)])
def test_subtotal_rows_are_not_specs(write, levels):
    text = "spec,level\ncart,2\nlogin,1\n小計,{}\ntax,3\n小計：,{}\n合計,{}\n".format(*levels)

    assert [item.spec for item in forecast_backlog(write("backlog.csv", text)).items] == ["cart", "login", "tax"]
