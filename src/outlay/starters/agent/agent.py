"""A stand-in that routes a customer's message. Replace the body of `answer` with a call to your own agent."""

TAGS = {"refund": "refund", "today": "urgent", "password": "password"}


def answer(task: dict[str, str]) -> dict[str, object]:
    """Takes a case's `input` and returns the output to be scored. It may be `async` too."""
    message = task["message"].lower()
    return {
        "team": "billing" if "charged" in message else "support",
        "tags": [tag for word, tag in TAGS.items() if word in message],
    }
