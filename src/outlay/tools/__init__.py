"""What a Python agent may call while Outlay runs it."""
