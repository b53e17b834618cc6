"""Titles, prompts and tool calls in Copilot CLI's events. Each subagent is a conversation, named by its id."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec import Raw, Struct

from outlay.logs.activity import Activity, Log
from outlay.logs.records import NOTHING, Instant, Text, milliseconds


class Result(Struct, gc=False):
    content: Raw = NOTHING


class Data(Struct, gc=False):
    content: Text = None
    toolCallId: Text = None
    toolName: Text = None
    mcpServerName: Text = None
    mcpToolName: Text = None
    arguments: Raw = NOTHING
    result: Result | None = None
    agentDescription: Text = None


class Event(Struct, gc=False):
    type: Text = None
    data: Data | None = None
    agentId: Text = None
    timestamp: Instant = None


def read(log: Log, found: Activity) -> None:
    with suppress(OSError, ValueError):  # a name on one line; a longer one is the first prompt anyway
        workspace = Path(log.file.path).with_name("workspace.yaml").read_text("utf-8")
        if name := re.search(r"""(?m)^name: (['"]?)([^|>\r\n].*?)\1\r?$""", workspace):
            found.title(name[2])
    for event in log.records(Event, found):
        at_ms, data, conversation = milliseconds(event.timestamp), event.data or Data(), event.agentId or ""
        if event.type == "session.usage_record":
            found.conversation_of[at_ms] = conversation
        elif event.type == "session.compaction_complete":
            found.conversation_of[at_ms] = "compaction"
            found.compaction(at_ms, conversation)
        elif event.type == "subagent.started" and conversation:
            found.subagents[conversation] = data.agentDescription or ""
        elif event.type == "user.message":
            found.prompt(at_ms, data.content or "", conversation)
        elif event.type == "tool.execution_start":
            tool = f"mcp__{data.mcpServerName}__{data.mcpToolName}" if data.mcpServerName else data.toolName
            found.call(data.toolCallId, at_ms, tool, data.arguments, conversation)
        elif data.result:
            found.result(data.toolCallId, len(data.result.content))
