"""The rules accept the arguments that the real functions accept, and no others.

`ODD_ARGUMENTS=all` tries every odd value in every place, which takes some minutes.
"""

import os
import random

from tests.library.odd_arguments import ODD, check, examples, variations


def test_a_rule_takes_only_calls_that_it_gets_right():
    draw = random.Random(0)

    def odd_values():
        return (
            ODD
            if os.environ.get("ODD_ARGUMENTS") == "all"
            else draw.sample(ODD, draw.random() < 0.5)
        )

    taken, wrong = 0, []
    for name in examples():
        for call in variations(name, odd_values):
            try:
                taken += check(*call)
            except AssertionError as error:
                wrong.append((name, *call[1:], error))
    assert not wrong
    assert len(examples()) > 200 and taken > 1000
