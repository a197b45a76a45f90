import unittest

from wrap import wrap


class Wrap(unittest.TestCase):
    def test_short_text_is_one_line(self) -> None:
        self.assertEqual(wrap("a wee hut", 20), ["a wee hut"])

    def test_long_text_is_broken_between_words(self) -> None:
        self.assertEqual(wrap("over the hills", 10), ["over the", "hills"])

    def test_a_line_may_fill_the_width(self) -> None:
        self.assertEqual(wrap("a wee hut", 9), ["a wee hut"])
