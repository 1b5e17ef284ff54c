from hct.disclosure import Disclosure

COUNTS = (0, 1, 10, 11, 12, 13, 17, 18, 1733)
CASES = ((10, 500), (13, 16), (11, 22), (23, 36), (47, 58))  # events, patients


def test_ten_or_fewer_are_withheld_and_no_other_count_reads_so_low():
    rule = Disclosure()
    assert list(map(rule.in_words, COUNTS)) == ["<11", "<11", "<11", "11", "11", "15", "15", "20", "1,735"]
    assert rule.rounded(COUNTS).tolist() == [0, 0, 0, 11, 11, 15, 15, 20, 1735]


def test_a_risk_is_the_true_one_where_eleven_had_the_event_and_eleven_did_not():
    risks = [Disclosure().risk(events / patients, events, patients) for events, patients in CASES]
    assert risks == [None, None, 0.5, 0.64, 0.81]


def test_exact_counts_are_left_as_they_are():
    rule = Disclosure(exact=True)
    assert list(map(rule.in_words, COUNTS)) == [f"{count:,}" for count in COUNTS]
    assert tuple(rule.rounded(COUNTS)) == COUNTS
    assert rule.risk(13 / 16, 13, 16) == 0.8125
