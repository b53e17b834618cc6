"""Gemini's generateContent."""

from collections.abc import Iterator, Mapping
from typing import Any

from outlay.core.tokens import Tokens
from outlay.core.usage import Message, ModelUsage
from outlay.vendors.counts import Numbers, count, numbers_in, unknown_counts
from outlay.vendors.reply import HOSTED_TOOL, OTHER_RATES, ReplyParser, ToolSoFar, json_text, text_of
from outlay.vendors.vendor import Api, HttpRequest, Prompt, Question, Vendor, find_key

_TIERS = {
    "unspecified": "standard",
    "on_demand": "standard",
    "on_demand_flex": "flex",
    "on_demand_priority": "priority",
}
_OUTPUT_LIMITS = (
    "generationConfig.maxOutputTokens",
    "generationConfig.max_output_tokens",
    "generation_config.max_output_tokens",
    "generation_config.maxOutputTokens",
)
"""Google's JSON takes either spelling of any field."""
_COUNTS = (
    "promptTokenCount",
    "cachedContentTokenCount",
    "toolUsePromptTokenCount",
    "candidatesTokenCount",
    "thoughtsTokenCount",
    "totalTokenCount",
)
_OTHER_PARTS = {
    *("thought", "thoughtSignature", "inlineData", "fileData", "codeExecutionResult", "functionResponse"),
    *("toolResponse", "mediaResolution", "mediaProcessing", "audioTranscription"),
}


class _GeminiParser(ReplyParser):
    _numbers: Numbers = {}  # noqa: RUF012 - replaced, never changed
    _queries: frozenset[str] = frozenset()
    _tier = "standard"
    _read_billed_results = False
    """A tool ran whose results are billed as input, which a search's are not."""

    def read_output(self, event: Any) -> None:
        self.model_stopped |= "embedding" in event or "embeddings" in event
        for candidate in event.get("candidates") or ():
            self._read_billed_results |= bool(candidate.get("urlContextMetadata"))
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._part(part)

    def _part(self, part: Any) -> None:
        if "text" in part:
            self.add_text(None if part.get("thought") else part["text"])
        elif (call := part.get("functionCall")) is not None:
            # Vertex can stream arguments as a list of paths and values, which is not put back together here.
            self.output_unread |= bool(call.get("partialArgs") or call.get("willContinue"))
            if name := call.get("name"):
                self.start_tool(object(), ToolSoFar(name, call.get("id") or name, call.get("args")))
        elif call := part.get("toolCall"):
            self.start_tool(object(), ToolSoFar(call["toolType"].lower(), call.get("id"), call.get("args")))
        elif code := part.get("executableCode"):
            self._read_billed_results = True
            self.start_tool(object(), ToolSoFar("code_execution", code.get("id"), code))
        else:
            for kind in part.keys() - _OTHER_PARTS:
                if part[kind] and not kind.endswith("Metadata"):
                    self.unknown_item(kind)

    def read_usage(self, event: Any) -> bool:
        self.name_model(event.get("modelVersion"))
        self.model = self.model.removeprefix("models/")
        self.model_stopped |= bool((event.get("promptFeedback") or {}).get("blockReason"))
        for candidate in event.get("candidates") or ():
            self.model_stopped |= bool(candidate.get("finishReason"))
            if grounding := candidate.get("groundingMetadata"):
                self._grounded(grounding)
        if usage := event.get("usageMetadata"):
            self._read_metadata(usage)
        if "promptTokenCount" in self._numbers:
            self._count()
        return False

    def _grounded(self, grounding: Any) -> None:
        self._queries |= set(grounding.get("webSearchQueries") or ()) - {""}
        on_maps = any("maps" in chunk for chunk in grounding.get("groundingChunks") or ())
        if on_maps or grounding.get("googleMapsWidgetContextToken"):
            self._queries = frozenset()  # the Gemini API lists a Maps query among them
            self.unknown_charge = HOSTED_TOOL
        if grounding.get("retrievalQueries") or grounding.get("imageSearchQueries"):
            self.unknown_charge = HOSTED_TOOL

    def _read_metadata(self, usage: Any) -> None:
        """A chunk's counts are for the response so far, and one that it leaves out has not changed."""
        numbers = numbers_in(usage)
        self._numbers = self._numbers | numbers
        self.note(*unknown_counts(numbers, _COUNTS, "usageMetadata."))
        self.read_bill(usage)
        if tier := usage.get("serviceTier") or usage.get("trafficType"):  # the second is Vertex's
            tier = tier.lower().removeprefix("traffic_type_").removeprefix("service_tier_")
            self._tier = _TIERS.get(tier, tier)
        heard, made = (
            {part.get("modality") for part in usage.get(side) or ()}
            for side in ("promptTokensDetails", "candidatesTokensDetails")
        )
        if "AUDIO" in heard or made & {"AUDIO", "IMAGE", "VIDEO"}:
            self.unknown_charge = OTHER_RATES
        if "promptTokenCount" in numbers:
            self.usage_is_final = self.model_stopped

    def _count(self) -> None:
        """The prompt includes the cache. The candidates omit the thoughts, unless the total shows otherwise."""
        prompt, cached, results, output, thoughts, total = (count(self._numbers, name) for name in _COUNTS)
        if cached > prompt:
            raise ValueError("more cached tokens than prompt tokens")
        if not (thoughts <= output and total == prompt + results + output):
            output += thoughts
        if self.usage_is_final and total not in (0, prompt + output):
            self.check_total("usageMetadata.totalTokenCount", total, prompt + results + output)
        if results and (self._queries or self.unknown_charge == HOSTED_TOOL):
            results = 0  # what grounding retrieves is not billed
            if self._read_billed_results:
                self.unknown_charge = "the reply does not say which of its tools' results are billed"
        # Before Gemini 3, a grounded prompt has one fee however many queries it ran.
        per_prompt = self.model.startswith(("gemini-1", "gemini-2"))
        searches = min(1, len(self._queries)) if per_prompt else len(self._queries)
        tokens = Tokens(input=prompt - cached + results, cache_read=cached, output=output)
        self.usage = (ModelUsage(self.model, tokens, self._tier, searches=searches),)


def _messages(turn: Any) -> Iterator[Message]:
    parts, said = turn.get("parts") or (), []
    for part in [parts] if isinstance(parts, dict) else parts:
        if result := part.get("functionResponse") or part.get("function_response"):
            yield Message("tool", json_text(result.get("response")), str(result.get("id") or result.get("name", "")))
        elif part.keys() & {"inlineData", "inline_data", "fileData", "file_data"}:
            said.append("[file]")
        elif "text" in part and not part.get("thought"):
            said.append(part["text"])
    yield Message("assistant" if turn.get("role") == "model" else "user", text_of(said))


def _request(question: Question, environment: Mapping[str, str]) -> HttpRequest:
    key = find_key(VENDOR.key_variables, environment)
    body: dict[str, Any] = {
        "systemInstruction": {"parts": [{"text": question.system}]},
        "contents": [{"role": "user", "parts": [{"text": question.user}]}],
    }
    if question.schema:
        body["generationConfig"] = {"responseMimeType": "application/json", "responseJsonSchema": question.schema}
    return HttpRequest(f"/v1beta/models/{question.model}:generateContent", {"x-goog-api-key": key} if key else {}, body)


VENDOR: Vendor = Vendor(
    name="gemini",
    model_prefixes=("gemini",),
    default_url="https://generativelanguage.googleapis.com",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    apis=(
        Api(
            "gemini",
            (":generateContent", ":streamGenerateContent", ":embedContent", ":batchEmbedContents"),
            _GeminiParser,
            _OUTPUT_LIMITS,
            prompt=Prompt(("systemInstruction", "system_instruction"), ("contents",), _messages),
        ),
    ),
    free_path_endings=(":countTokens", ":computeTokens", "/files"),
    request=_request,
)
