# Released only if every case passes every one of its runs.
cases: cases.yaml
repeats: 5
timeout: 120        # seconds that one run may take
concurrency: 4
configurations:
  mine:
    python: agent:answer        # or, in any language: command: [node, agent.js]
    # Calls to OpenAI, Anthropic and Gemini are metered as they are. With this line removed,
    # a run whose calls the meter never saw has an unknown cost and not a zero one.
    uses_model: false
