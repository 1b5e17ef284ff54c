"""How the cells of a text file become numbers."""

import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing.numbers import read_numbers
from hct.errors import InputError
from job.tables import decode_table
from tests.messages import naming


def reading(cells, separator=",", **other_columns):
    frame = pd.DataFrame({"id": range(len(cells)), "x": cells, **other_columns})
    return read_numbers(decode_table(frame.to_csv(index=False, sep=separator).encode(), "t", ["id", "x"]).cells("x"))


@pytest.mark.parametrize(
    "word", ["Unknown", " UNK ", "missing", "Not reported", "Unknown/not reported", "Not done", "?", ".A", "#NULL!"]
)
def test_a_word_for_unknown_among_numbers_is_missing(word):
    column = reading(["1", word, word, word, "3"])
    assert column.is_numeric()
    np.testing.assert_array_equal(column.numbers(), [1, np.nan, np.nan, np.nan, 3])


def test_other_words_among_numbers_are_refused():
    with pytest.raises(InputError, match=naming("number", "row 3", "'Unknown donor'")):
        reading(["1", "Unknown donor", "3"]).numbers()


@pytest.mark.parametrize("note", ["", "1,2", "1.2", "1,234", "Unknown"])
@pytest.mark.parametrize(
    ("cells", "separator", "numbers"),
    [
        (["875", "1,908", "95"], ",", None),
        (["875", "1,908", "95"], ";", None),
        (["2,100", "1,908", "3,500"], ",", None),
        (["875", "1.908", "412"], "\t", None),
        (["2.100", "1.908", "3.500"], ";", None),
        (["2,5", "1.908", "3"], ";", None),
        (["2.5", "1,908", "3,5"], ";", None),
        (["2.100", "1.908", "3"], ",", [2.1, 1.908, 3]),
        (["2,100", "1,908", "3"], ";", [2.1, 1.908, 3]),
        (["2,5", "1,908", "3"], ",", [2.5, 1.908, 3]),
    ],
)
def test_an_odd_cell_in_another_column_changes_nothing(cells, separator, numbers, note):
    column = reading(cells, separator, notes=[note, "", ""])
    if numbers:
        assert column.numbers().tolist() == numbers
    else:
        with pytest.raises(InputError, match=naming("'x'", "decimal", "thousands")):
            column.numbers()


def test_the_decimal_mark_of_whole_columns_settles_three_decimals():
    commas, points = ["37,7", "41,2"], ["37.7", "41.2"]
    assert reading(["1,908", "2,100"], "\t", age=commas).numbers().tolist() == [1.908, 2.1]
    assert reading(["1.908", "2.100"], ";", age=points).numbers().tolist() == [1.908, 2.1]
    for cells, separator, ages in ((["1.908", "2.100"], "\t", commas), (["1,908", "2,100"], ";", points)):
        with pytest.raises(InputError, match="thousands separator"):
            reading(cells, separator, age=ages).numbers()
