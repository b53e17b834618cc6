import unittest

from shop import basket


class Quantity(unittest.TestCase):
    def test_each_line_counts_its_quantity(self) -> None:
        self.assertEqual(basket.total([(250, 2), (100, 0), (5, 3)]), 515)
