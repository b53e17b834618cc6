"""A long history is written in pieces, which make the same JSON as the whole."""

import json

import pytest


@pytest.mark.parametrize("cycles", [0, 1, 2000, 4001])
def test_a_history_of_any_length_is_one_indented_list(cli, write, cycles):
    records = [{"cycle_id": f"c{n}", "spec": "規格", "spec_level": 1, "work_metric": n} for n in range(cycles)]
    write(".aria/estimator/variance.jsonl", "".join(json.dumps(record) + "\n" for record in records))

    assert cli("history").stdout == json.dumps(records, indent=2, ensure_ascii=False) + "\n"
