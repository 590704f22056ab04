"""Finds double bookings in what the jobs themselves wrote down."""
from collections import defaultdict
from dataclasses import dataclass


@dataclass
class Stay:
    """A time for which somebody certainly had some cards."""
    name: str  # "7/2" ran inside the lease of "7"
    mode: str  # alone, shared or reserved
    user: int
    cards: list
    first: int
    last: int


def read_stays(log):
    stays = {}
    for line in log.splitlines():
        name, mode, user, cards, moment = line.split()
        stay = Stay(name, mode, int(user), cards.split(","), int(moment), 0)
        stays.setdefault(name, stay).last = int(moment)
    return list(stays.values())


def may_meet(a, b):
    if (a.mode == "reserved") != (b.mode == "reserved"):
        return a.user == b.user
    nested = a.name.startswith(b.name + "/") or b.name.startswith(a.name + "/")
    return nested or a.mode == b.mode == "shared"


def double_bookings(stays):
    present = defaultdict(list)
    for stay in sorted(stays, key=lambda stay: stay.first):
        for card in stay.cards:
            present[card] = [other for other in present[card] if other.last > stay.first]
            for other in present[card]:
                if not may_meet(other, stay):
                    yield f"GPU {card} was double-booked: {other} and {stay}"
            present[card].append(stay)
