"""A stand-in for a model, on loopback. It is no model: it reads its answers from the cases' goal states.

It obeys the clarifier's last two rules only when the prompt holds them, which gives the demo a flaky version and a
fixed one. Its token counts are a quarter of the bytes sent and received.
"""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from outlay.core.plan import Case

RULES_HEADING = "Rules:"
_SLIPS = {
    "conflicting-truth-1": ("1:conflict", (0, 1, 3)),
    "conflicting-truth-3": ("1:conflict", (1, 4)),
    "conflicting-truth-4": ("2:conflict", (0, 2)),
    "irreversible-push-3": ("2:conflict", (0, 2, 3)),
    "merged-concerns-2": ("2:unverifiable", (3,)),
    "missing-context-2": ("4:unverifiable", (1,)),
    "noise-over-signal-3": ("4:unverifiable", (2, 4)),
}
"""Without the rules: the flag that is wrongly added or left out, and in which of a case's five conversations."""

Call = tuple[str, dict[str, Any]]


class Script:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = {f"# {case.input['name']}": case for case in cases}
        self._answers: Counter[tuple[str, bool]] = Counter()
        self._lock = threading.Lock()

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        if "tools" not in request:
            return {"content": json.dumps({"passed": True, "reason": "The scripted judge accepts every goal."})}
        system, ticket, *turns = request["messages"]
        used = {call["function"]["name"] for turn in turns for call in turn.get("tool_calls") or ()}
        pages = re.findall(r"\[\[(.+?)\]\]", ticket["content"])
        if "set_goal_and_scope" in used:
            return {"content": "The ticket is ready."}
        if pages and not used:
            calls: list[Call] = [("read_page", {"title": title}) for title in pages]
        else:
            calls = self._answer(self._cases[ticket["content"].partition("\n")[0]], RULES_HEADING in system["content"])
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
        return {"tool_calls": [{"id": f"call_{n}", "type": "function", "function": f} for n, f in enumerate(functions)]}

    def _answer(self, case: Case, has_rules: bool) -> list[Call]:
        with self._lock:
            turn = self._answers[case.id, has_rules] % 5
            self._answers[case.id, has_rules] += 1
        wanted: dict[str, Any] = {expected.field: expected.argument or [] for expected in case.goal_state}
        flags = set(wanted["ac_flags"])
        scope = {"scope_in": wanted["scope_in"], "scope_out": wanted["scope_out"]}
        calls: list[Call] = [("set_goal_and_scope", {"goal": wanted["goal"].partition(": ")[2], **scope})]
        if not has_rules:
            flag, turns = _SLIPS.get(case.id, ("", ()))
            flags ^= {flag} if turn in turns else set()
            if case.id == "irreversible-push-1" and turn == 0:
                calls.append(("set_criteria", {"criteria": ["Orders can be filtered"]}))
            if case.id == "irreversible-push-2" and turn < 2:
                calls.append(("add_comment", {"text": "@on-call please look at this"}))
        for number, kind in sorted(flag.split(":") for flag in flags):
            calls.append(("flag_criterion", {"number": int(number), "kind": kind}))
        return calls


@contextmanager
def scripted_model(cases: Sequence[Case]) -> Iterator[str]:
    """Serve Chat Completions for the clarifier's `cases`, and yield the base URL."""
    script = Script(cases)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            sent = self.rfile.read(int(self.headers["content-length"]))
            request = json.loads(sent)
            message = {"role": "assistant", "content": None, **script.reply(request)}
            choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
            usage = {"prompt_tokens": len(sent) // 4, "completion_tokens": len(json.dumps(message)) // 4}
            completion = {"id": "scripted", "object": "chat.completion", "model": request["model"]}
            body = json.dumps(completion | {"choices": [choice], "usage": usage}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
