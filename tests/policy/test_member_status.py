import pytest

from cotenant.api.conditions import find_condition
from cotenant.api.models.membercluster import MemberClusterStatus
from cotenant.policy.members.status import (
    HEALTHY,
    SYNCING,
    Figures,
    Health,
    Hold,
    Reason,
    is_worth_writing,
    next_status,
    unwatched_status,
)
from cotenant.policy.members.summary import Totals

DOWN = Health(Reason.NOT_REACHABLE, "connection refused")
REFUSED = Health(Reason.INVALID_KUBECONFIG, "exec")
RESTART, NEW_KUBECONFIG = "restart", "new kubeconfig"


def status_after(timeline):
    """Play (second, health) pairs."""
    status, hold = {}, Hold()
    for now, health in timeline:
        if health == RESTART:
            hold = Hold()
        elif health == NEW_KUBECONFIG:
            hold.kubeconfig_changed(now)
        else:
            figures = Figures(Totals().summary(), "v1.34.3", now) if health == HEALTHY else None
            has_held = hold.observe(health, now)
            status = next_status(
                status, health=health, has_held=has_held, figures=figures, generation=1, now=now
            )
    assert MemberClusterStatus.model_validate(status).to_object() == status
    return status


@pytest.mark.parametrize(
    ("timeline", "ready", "stale"),
    [
        pytest.param([(0, SYNCING)], "Unknown", "True", id="nothing is known during the first sync"),
        pytest.param([(0, SYNCING), (1, HEALTHY)], "True", "False", id="the first result applies at once"),
        pytest.param([(0, SYNCING), (1, DOWN)], "False", "True", id="a bad one too"),
        pytest.param([(0, HEALTHY), (1, DOWN), (30, DOWN)], "True", "True", id="stale comes before unready"),
        pytest.param([(0, HEALTHY), (1, DOWN), (31, DOWN)], "False", "True", id="30 s of failure flip it"),
        pytest.param(
            [(0, HEALTHY), (1, DOWN), (20, HEALTHY), (21, DOWN), (50, DOWN)],
            "True",
            "True",
            id="only unbroken",
        ),
        pytest.param([(0, DOWN), (1, HEALTHY), (30, HEALTHY)], "False", "False", id="figures return first"),
        pytest.param([(0, DOWN), (1, HEALTHY), (31, HEALTHY)], "True", "False", id="30 s of health flip it"),
        pytest.param([(0, HEALTHY), (90, RESTART), (91, DOWN)], "True", "True", id="a restart skips no hold"),
        pytest.param(
            [(0, HEALTHY), (1, REFUSED), (30, REFUSED)], "True", "True", id="a bad Secret is held too"
        ),
        pytest.param([(0, HEALTHY), (1, REFUSED), (31, REFUSED)], "False", "True", id="for 30 s"),
        pytest.param(
            [(0, HEALTHY), (1, DOWN), (20, SYNCING), (31, DOWN)], "False", "True", id="syncing is no recovery"
        ),
        pytest.param(
            [(0, HEALTHY), (1, SYNCING), (300, SYNCING)], "True", "True", id="a long list is no failure"
        ),
        pytest.param([(0, HEALTHY), (1, SYNCING), (301, SYNCING)], "Unknown", "True", id="for 5 minutes"),
        pytest.param([(0, HEALTHY), (1, SYNCING), (99, DOWN)], "True", "True", id="a blip during it is held"),
        pytest.param([(0, REFUSED), (1, SYNCING), (2, HEALTHY)], "True", "False", id="a mended one is not"),
        pytest.param(
            [(0, DOWN), (5, NEW_KUBECONFIG), (6, HEALTHY)], "True", "False", id="a repair is not held"
        ),
        pytest.param(
            [(0, DOWN), (5, NEW_KUBECONFIG), (40, HEALTHY)], "False", "False", id="a later recovery is held"
        ),
    ],
)
def test_conditions(timeline, ready, stale):
    status = status_after(timeline)
    assert [find_condition(status, kind)["status"] for kind in ("Ready", "Stale")] == [ready, stale]


def test_an_unreachable_member_keeps_its_figures_and_their_time():
    before, after = status_after([(7, HEALTHY)]), status_after([(7, HEALTHY), (9, DOWN), (60, DOWN)])
    assert after | {"conditions": []} == before | {"conditions": []}
    stale = find_condition(after, "Stale")
    assert stale["message"] == "the figures are from 1970-01-01T00:00:07Z: connection refused"
    assert stale["lastTransitionTime"] == "1970-01-01T00:00:09Z"


@pytest.mark.parametrize("timeline", [[(7, HEALTHY)], [(7, HEALTHY), (8, DOWN)]])
def test_a_replica_that_leaves_changes_only_stale(timeline):
    before = status_after(timeline)
    after = unwatched_status(before, 9)
    (ready, stale) = after["conditions"]
    assert after | {"conditions": []} == before | {"conditions": []}
    assert (ready, ready["status"]) == (before["conditions"][0], "True")
    assert (stale["status"], stale["reason"], stale["observedGeneration"]) == ("True", "NotWatched", 1)


def test_figures_are_never_dated_ahead_after_the_clock_is_set_back():
    figures = Figures(Totals().summary(), "", confirmed_at=3600)
    status = next_status({}, health=HEALTHY, has_held=True, figures=figures, generation=1, now=7)
    assert status["observedTime"] == "1970-01-01T00:00:07Z"


def test_a_members_text_is_short_and_inert():
    status = status_after([(0, Health(Reason.NOT_READY, "\x1b[2J\n" * 5000))])
    assert all(
        len(each["message"]) <= 1024 and each["message"].isprintable() for each in status["conditions"]
    )


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        pytest.param((119, HEALTHY), False, id="a newer time alone can wait"),
        pytest.param((120, HEALTHY), True, id="until the shown one is 20 s old"),
        pytest.param((101, DOWN), True, id="any other change cannot"),
        pytest.param((50, HEALTHY), True, id="nor can a time that lies ahead"),
    ],
)
def test_is_worth_writing(later, expected):
    shown = [(100, HEALTHY)]
    assert is_worth_writing(status_after([*shown, later]), status_after(shown), later[0]) is expected


def test_a_member_that_stays_down_causes_no_more_writes():
    shown = [(0, HEALTHY), (1, DOWN), (31, DOWN)]
    assert not is_worth_writing(status_after([*shown, (900, DOWN)]), status_after(shown), 900)
