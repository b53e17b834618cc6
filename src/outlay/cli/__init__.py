"""The command line. Each command is a module here with `configure(parser)` and `run(args)`.

A new command is three files: its function, `reports/NAME.py` and `cli/NAME.py`. List it in `main.COMMANDS_BY_JOB`, its
function in `outlay/__init__.py`, and its report in `reports.formats.REPORTS` and `reports.recognize.JSON_KEYS`.
"""
