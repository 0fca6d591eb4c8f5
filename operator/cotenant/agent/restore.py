"""Puts back everything that the journal lists. It needs no API server, and can be repeated."""

import asyncio
import contextlib
import time

from cotenant.agent import runtime_values
from cotenant.agent.cookies import Cookies
from cotenant.agent.enforcer import Enforcer, journaled_cgroups
from cotenant.agent.host import Host
from cotenant.agent.protection.rounds import ProtectionRounds
from cotenant.agent.slices import Slices
from cotenant.linux import runc_wrapper
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.journal import Busy, Journal, UnreadableJournal
from cotenant.linux.layout import UnknownLayout
from cotenant.nri.plugin import CONNECTION_ERRORS, describe

AGENT_PATIENCE_SECONDS = 60.0
RUNTIME_PATIENCE_SECONDS = 15.0


class NotRestored(Exception):
    """The journal keeps what is left, for the next try."""


async def restore(host: Host) -> str:
    """Return a summary of what was done."""
    try:
        with contextlib.closing(await host.take_journal(AGENT_PATIENCE_SECONDS)) as journal:
            record = journal.record
            files = {
                (cgroup, name)
                for part in (record.files, record.adjusted)
                for cgroup in part
                for name in part[cgroup]
            }
            summary = (
                f"the node is restored: {len(files)} cgroup files, {len(record.system)} kernel settings, "
                f"{len(record.runtime)} containers in the runtime, the cookies of {len(record.cookies)} pods"
            )
            changed = files or record.system or record.runtime or record.slices or record.cookies
            runc_wrapper.remove(host.wrapper_folder)
            problems = await _undo(host, host.find_cgroups(), journal) if changed else []
            if journal.damaged:
                problems.append("a journal was damaged, and what it listed is unknown; reboot the node")
            if problems:
                raise NotRestored("; ".join(problems))
            journal.delete()
            return summary
    except Busy as error:
        raise NotRestored(f"{error}; stop it first") from None
    except (OSError, UnknownLayout, UnreadableJournal) as error:
        raise NotRestored(str(error)) from None


async def _undo(host: Host, cgroups: Cgroups, journal: Journal) -> list[str]:
    # Suppression and burst lie on top. The files go before the runtime, which knows nothing of a container's
    # parents: cgroup v1 would refuse it a quota that the pod does not have yet.
    problems = ProtectionRounds(host, cgroups, journal, ()).undo()
    enforcer = Enforcer(cgroups, journal)
    enforcer.retarget([], may_undo=journaled_cgroups(journal.record))
    enforcer.enforce(time.monotonic())
    problems += [
        f"the kernel refuses {name} of {cgroup}: {why}" for (cgroup, name), why in enforcer.refused.items()
    ]
    problems += await _undo_in_runtime(host, cgroups, journal)
    slices = Slices(host.systemd_socket, cgroups, journal)
    slices.follow(time.monotonic())
    if slices.problem:
        problems.append(f"systemd may write our values for the tiers again: {slices.problem}")
    if journal.record.cookies and not host.core_sched.probe():
        cookies = Cookies(host.core_sched, cgroups, journal)
        cookies.rescan({}, may_clear=list(journal.record.cookies))
        if journal.record.cookies:
            problems.append(
                f"{len(journal.record.cookies)} pods still have a cookie. {cookies.problem or ''}".strip()
            )
    return problems


async def _undo_in_runtime(host: Host, cgroups: Cgroups, journal: Journal) -> list[str]:
    deadline = time.monotonic() + RUNTIME_PATIENCE_SECONDS
    while True:
        try:
            await runtime_values.undo(host.nri_socket, journal, cgroups)
        except CONNECTION_ERRORS as error:
            if time.monotonic() >= deadline:
                count = len(runtime_values.undoing_updates(journal.record, cgroups.exists))
                return [
                    f"the runtime may write our values to {count} containers again, as {describe(error)}; "
                    "repeat this later, or restart those containers"
                ]
            await asyncio.sleep(0.5)
        else:
            return []
