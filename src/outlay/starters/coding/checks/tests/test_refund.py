import unittest

from shop import basket


class Refund(unittest.TestCase):
    def test_the_sign_comes_first(self) -> None:
        self.assertEqual(basket.dollars(-150), "-$1.50")
        self.assertEqual(basket.dollars(-5), "-$0.05")
