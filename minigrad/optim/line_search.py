"""Finding how far to go along a direction: algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from minigrad.tensor import Tensor

DECREASE = 1e-4  # The loss must fall by this share of what the first slope promises,
FLATNESS = 0.9  # and the slope must shrink to this share of the first. These are the strong Wolfe conditions.
SHORTEST = 1e-9  # A bracket that moves no parameter by more than this is not narrowed further.


class Point(NamedTuple):
    """The loss at some distance along the direction, its gradient, and its slope along the direction."""

    distance: float
    loss: float
    grad: Tensor
    slope: float


def strong_wolfe(evaluate: Callable[[float], Point], start: Point, guess: float, scale: float, tries: int) -> Point:
    """A point that meets the conditions, or the best of `guess` and `tries` more. `scale` is the direction's size."""

    def falls_enough(point: Point) -> bool:
        return point.loss <= start.loss + DECREASE * point.distance * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -FLATNESS * start.slope

    # Go further and further, until a good point must lie between the last two.
    before, point = start, evaluate(guess)
    for tried in range(tries):
        if not falls_enough(point) or (tried > 1 and point.loss >= before.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        nearest = point.distance + 0.01 * (point.distance - before.distance)
        before, point = point, evaluate(_lowest(before, point, nearest, 10 * point.distance))
    else:
        return _by_loss(start, point)[0]

    # Narrow that bracket. The better end stays, unless the new point is better still.
    best, other = _by_loss(before, point)
    was_near_an_end = False
    for _ in range(tries - tried):
        low, high = sorted((best.distance, other.distance))
        if (high - low) * scale < SHORTEST:
            break
        distance = _lowest(best, other, low, high)
        margin = 0.1 * (high - low)
        is_near_an_end = min(high - distance, distance - low) < margin
        if is_near_an_end and (was_near_an_end or distance in (low, high)):  # The bracket would hardly shrink.
            distance = min(max(distance, low + margin), high - margin)
            is_near_an_end = False
        was_near_an_end = is_near_an_end

        point = evaluate(distance)
        if not falls_enough(point) or point.loss >= best.loss:
            best, other = _by_loss(best, point)
        elif is_flat(point):
            return point
        else:
            has_passed_the_minimum = point.slope * (other.distance - best.distance) >= 0
            best, other = point, best if has_passed_the_minimum else other
    return best


def _by_loss(first: Point, second: Point) -> tuple[Point, Point]:
    return (second, first) if second.loss < first.loss else (first, second)


def _lowest(first: Point, second: Point, low: float, high: float) -> float:
    """Where the cubic through two points has its minimum, kept within the bounds. Halfway, if it has none."""
    a, b = sorted((first, second), key=lambda point: point.distance)
    width = b.distance - a.distance
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        root = math.sqrt(bend * bend - a.slope * b.slope)
        found = b.distance - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        found = math.nan
    return (low + high) / 2 if math.isnan(found) else min(max(found, low), high)
