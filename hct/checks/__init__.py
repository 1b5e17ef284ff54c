"""Every check that refuses patients, on typed values. Which apply follows from what the patients have.

| The patients have | Checks |
|---|---|
| A history | `histories`, `clocks` |
| Outcomes | Also `accounting`, `entry`, `rows` |
| Measurements | `measurements` |
| A study that is still being described | Also `pairing`, `competing`, `leaks` |

A check judges only the columns that the study has not explained.
"""
