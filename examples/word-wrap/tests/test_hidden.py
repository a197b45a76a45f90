import unittest

from wrap import wrap


class Hidden(unittest.TestCase):
    def test_one_character_too_many_breaks_the_line(self) -> None:
        self.assertEqual(wrap("a wee hut", 8), ["a wee", "hut"])

    def test_every_line_may_be_full(self) -> None:
        self.assertEqual(wrap("aa bb cc dd", 5), ["aa bb", "cc dd"])

    def test_a_long_word_stands_alone(self) -> None:
        self.assertEqual(wrap("a mountainside hut", 5), ["a", "mountainside", "hut"])
