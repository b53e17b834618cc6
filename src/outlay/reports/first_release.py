"""Recognises a report that Outlay 0.1.0 wrote, with no checksum, by how it starts and ends.

The patterns describe that release's wording, so they do not change when today's reports do.
"""

import re

from outlay.reports.terminal import columns_of

_BULLETS = r"(\s*\n-.*)*"
_NO_CYCLES, _CYCLES_END = r"No cycles yet\. ", r"--spec-level N|`outlay recount` corrects it\."
_SET_ASIDE, _SET_ASIDE_END = r"There was nothing to set aside|Set aside \S+ request", r"set aside\.|at list price\."
_STARTS_AND_ENDS = {
    "gate": (
        r"(RELEASED|FAILED|INCOMPLETE|ACCEPTED): \S+ of \S+ (case|task|configuration)|NO RELEASE VERDICT: ",
        r"(says nothing of new cases|cost per accepted task in full)\.( - Cost is .*)?",
    ),
    "compare": (
        r"(BETTER|WORSE|MIXED|REGRESSED|WITHIN NOISE|UNKNOWN): ",
        r"for cases like these\.( - (Each is wider|The frontier goes|Not placed on it|Cost is).*)*",
    ),
    "budget": (r"Next round: \S+ run", rf"- From \S+ earlier run.*{_BULLETS}"),
    "summarize": (r"Cost per accepted task \(", r"Rates are over planned tasks\."),
    "usage": (
        r"(≥?\$\S+|unknown) .*\(list price, not a bill\)|No requests match|No agent has logged a request",
        r"Prices: .*\)\.|has the detail\.|no filter to see all\.|on bundled examples\.",
    ),
    "sync": (r"Read \S+ of \S+ log", r"in the ledger\.|see `outlay doctor`\.|where logs were sought\."),
    "merge": (r"Read \S+ request", r"in the ledger\."),
    "doctor": (
        r"[\s|-]*Ledger [\s\S]* Prices [\s\S]* Agent [\s|]*Logs",
        rf"(totals lack|so in no total){_BULLETS}|has a price\.|lists more\.|own records\.",
    ),
    "prices": (
        r"- Price book: |.* on [\d-]{10} US dollars for a million|Saved the price book to ",
        r"aliases go in .*\.toml|`outlay prices MODEL`\.|- (Added|Changed|Removed) \d.*|No rate changed\.",
    ),
    "record": (rf"Added attempt \d+ at |{_SET_ASIDE}", rf"Billed .*|{_SET_ASIDE_END}"),
    "capture": (
        rf"Captured .* [\s|-]*Level |Nothing was captured|{_SET_ASIDE}",
        rf"not a bill\.|Nothing was captured.*|{_SET_ASIDE_END}",
    ),
    "forecast": (
        r"Level \S+: (a median of|too little history)|No forecast without|The 80% range held |Nothing to test|Backlog:",
        r"not a bill\.|--spec-level N\.|lists them\.|From \S+ (captured spec|record).*",
    ),
    "history": (
        rf"\S+ specs?, \S+ at list price|{_NO_CYCLES}",
        rf"{_CYCLES_END}|attention minutes\.|of any level\.|(\d[kMB]?–[\d.]+[kMB]?|unknown)[\s|]*",
    ),
    "velocity": (rf"Trend: (too few specs|.* a spec over )|{_NO_CYCLES}", rf"{_CYCLES_END}|not effort\."),
    "recount": (r"(Would recount|Recounted) \S+ of |The history has no records", r'under "original"\.|to correct\.'),
}
"""For text and Markdown alike, after `_plain`. A space stands for any white space."""
_PAGES = {"gate": "Round", "compare": "Comparison", "summarize": "Summary", "usage": "Usage", "history": "Cycles"}


def is_first_release_report(command: str, start: str, end: str) -> bool:
    if start.startswith("<!doctype html>"):
        masthead = f'Outlay\n  </span>\n  <span class="kind">{_PAGES.get(command)}</span>'
        return masthead in start and end.endswith("</script>\n</body>\n</html>")
    if start.startswith("<?xml"):
        return command == "gate" and '?>\n<testsuites name="outlay" ' in start and end.endswith("</testsuites>")
    if command not in _STARTS_AND_ENDS:
        return False
    first, last = (pattern.replace(" ", r"\s+") for pattern in _STARTS_AND_ENDS[command])
    ending = rf"({last}|`--json`\s+has\s+them\s+all\.)\Z"
    return bool(re.match(first, _plain(start[:4000])) and re.search(ending, _plain(end[-8000:])))


def _plain(text: str) -> str:
    """`text` without Markdown's markup, and with each line that was wrapped at 80 columns made whole."""
    pieces, before = [], ""
    for line in text.split("\n"):
        wrapped = line and columns_of(before) <= 80 < columns_of(f"{before} {line.lstrip().partition(' ')[0]}")
        pieces += [" " if wrapped else "\n", line]
        before = line
    return re.sub(r"\\|\*\*|### |&#8288;", "", "".join(pieces)).lstrip()
