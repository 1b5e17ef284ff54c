from hct.disclosure import Disclosure

COUNTS = (0, 1, 10, 11, 12, 13, 17, 18, 1733)


def test_ten_or_fewer_are_withheld_and_the_others_rounded_to_the_nearest_five():
    rule = Disclosure()
    assert list(map(rule.in_words, COUNTS)) == ["<11", "<11", "<11", "10", "10", "15", "15", "20", "1,735"]
    assert rule.rounded(COUNTS).tolist() == [0, 0, 0, 10, 10, 15, 15, 20, 1735]


def test_exact_counts_are_left_as_they_are():
    rule = Disclosure(exact=True)
    assert list(map(rule.in_words, COUNTS)) == [f"{count:,}" for count in COUNTS]
    assert tuple(rule.rounded(COUNTS)) == COUNTS
