import unittest

from shop import basket


class Basket(unittest.TestCase):
    def test_the_simple_cases(self) -> None:
        self.assertEqual(basket.total([(250, 1), (100, 1)]), 350)
        self.assertEqual(basket.split(900, 3), [300, 300, 300])
        self.assertEqual(basket.dollars(1205), "$12.05")
