"""Cost per accepted task, from a manifest of tasks and a table of attempts. Standard library only."""
