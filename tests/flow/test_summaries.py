import pytest

from tasks.drain import Tally, summary


@pytest.mark.parametrize(
    ("tally", "text"),
    [
        ({"bound": 0}, "nothing to do"),
        ({"bound": 1, "refused": 2}, "1 bound, 2 refused"),
        ({"changes to pods": 1}, "1 change to pods"),
        ({"changes to pods": 2}, "2 changes to pods"),
        ({"waiting groups rechecked": 1}, "1 waiting group rechecked"),
        ({"waiting for a list of VMs": 1}, "1 waiting for a list of VMs"),
    ],
)
def test_a_summary_reads_as_english(tally, text):
    assert summary(Tally(tally)) == text
