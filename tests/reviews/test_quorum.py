from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from reviews.quorum import filled

roles = st.sampled_from("abc")


@given(st.dictionaries(roles, st.integers(1, 2), min_size=1), st.lists(st.sets(roles), max_size=5))
def test_as_many_seats_are_filled_as_the_best_seating_could_fill(needed, people):
    seats = [role for role, count in needed.items() for _ in range(count)]
    padded = people + [set()] * (len(seats) - len(people))

    best = max(sum(map(set.__contains__, order, seats)) for order in permutations(padded))

    assert filled(needed, people) == best
