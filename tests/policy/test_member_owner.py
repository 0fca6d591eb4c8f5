from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from cotenant.policy.members.owner import Roster, owner

NAMES = st.text("abc-", min_size=1, max_size=6)


@given(NAMES, st.lists(NAMES, min_size=1, max_size=5), NAMES)
def test_a_new_replica_moves_a_member_only_to_itself(member, replicas, new):
    assert owner(member, [new, *reversed(replicas)]) in (owner(member, replicas), new)


def test_members_are_spread_evenly():
    shares = Counter(owner(f"member-{number}", ["a", "b", "c"]) for number in range(3000))
    assert all(900 < shares[replica] < 1100 for replica in "abc")


def test_a_replica_is_dead_once_its_lease_has_not_changed_for_its_whole_duration():
    roster = Roster(15)
    living = [roster.living({"dead": "1", "alive": str(now)}, now) for now in range(100, 118, 2)]
    assert living == [{"dead", "alive"}] * 8 + [{"alive"}]
    assert roster.living({"dead": "2"}, 118) == {"dead"}


def test_time_without_the_hub_counts_against_nobody():
    roster = Roster(15)
    roster.living({"other": "1"}, 100)
    assert roster.living({"other": "1"}, 160) == {"other"}
