import unittest

from shop import basket


class Split(unittest.TestCase):
    def test_no_cent_is_lost(self) -> None:
        self.assertEqual(basket.split(1001, 3), [334, 334, 333])
        self.assertEqual(basket.split(1, 2), [1, 0])
