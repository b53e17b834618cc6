"""Amounts are whole cents."""


def total(lines: list[tuple[int, int]]) -> int:
    """The sum of (price, quantity) lines."""
    return sum(price for price, _ in lines)


def split(amount: int, people: int) -> list[int]:
    """Each person's share."""
    return [amount // people] * people


def dollars(amount: int) -> str:
    return f"${amount // 100}.{amount % 100:02}"
