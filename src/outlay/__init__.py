"""What an AI agent's accepted result cost, whether it can be relied on, and what the next will cost."""
