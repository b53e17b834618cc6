"""Where Kilo keeps its database. It began as a fork of OpenCode, and its editor extension now uses the same file."""

from os.path import basename, join

from outlay.logs.locations import DATABASE, Agent, Environment, children, data_folder, paths_in


def _roots(environment: Environment) -> list[str]:
    home = join(data_folder(environment), "kilo")
    channels = [path for path in children(home, "kilo-") if path.endswith(".db")]
    return [*(join(home, path) for path in paths_in(environment, "KILO_DB")), join(home, "kilo.db"), *channels]


AGENT = Agent(
    "kilo",
    "Kilo",
    version=1,
    roots=_roots,
    override="KILO_DB",
    recorded="7.7.9",
    unlogged="titles, and cut or killed streams",
    is_log=lambda path: False,
    format_of=lambda path: DATABASE,
    wrote=lambda path, first_line: first_line.startswith(b"SQLite format 3") and basename(path).startswith("kilo"),
    read_as="opencode",
)
