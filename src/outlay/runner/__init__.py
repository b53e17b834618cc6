"""Runs a plan: the suite, the scheduler, the agents and their grading."""
