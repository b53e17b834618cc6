"""What sellers charged for merged requests. It is kept apart from the list price, and never added to it."""

from collections.abc import Iterable

from outlay.ledger.store import QUARTER_HOUR_MS, Ledger

_SUMS = f"""SELECT at_ms / {QUARTER_HOUR_MS}, strand, count(*), 0, 0, 0, 0, 0, 0, 0, 0,
                   sum(picodollars / 1000000), sum(picodollars % 1000000), 0, 0, ''
            FROM charges CROSS JOIN requests USING (id) WHERE {{}} GROUP BY 1, 2"""


def add_charges(ledger: Ledger, charges: Iterable[tuple[int, int]]) -> None:
    """Each is a request's id and picodollars. Where files disagree the highest stands, whatever their order."""
    ledger.executemany(
        """INSERT INTO charges VALUES (?, ?) ON CONFLICT DO UPDATE SET picodollars = excluded.picodollars
           WHERE excluded.picodollars > picodollars""",
        charges,
    )


def charge_of(ledger: Ledger, id: int) -> int | None:
    """In picodollars."""
    found = ledger.execute("SELECT picodollars FROM charges WHERE id = ?", (id,)).fetchone()
    return found[0] if found else None


def refresh_charge_sums(ledger: Ledger) -> None:
    ledger.execute("DELETE FROM charge_sums")
    ledger.execute(f"INSERT INTO charge_sums {_SUMS.format('TRUE')}")


def cut_charge_sums(ledger: Ledger, start_ms: int, end_ms: int) -> str:
    """Make a temporary table like `charge_sums` for exactly this span, and return its name."""
    ledger.execute("CREATE TEMP TABLE IF NOT EXISTS cut_charge_sums AS SELECT * FROM sums WHERE FALSE")
    ledger.execute("CREATE INDEX IF NOT EXISTS cut_charge_sums_by_quarter ON cut_charge_sums (quarter)")
    ledger.execute("DELETE FROM cut_charge_sums")
    ledger.execute(f"INSERT INTO cut_charge_sums {_SUMS.format('at_ms >= ? AND at_ms < ?')}", (start_ms, end_ms))
    return "cut_charge_sums"
