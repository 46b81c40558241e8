"""A model that fills in a watch's table of pictures and conditions, from the pixels alone."""

import re

import numpy as np

from .model import Reply
from .pictures import GREEN

TEST_COLOURS = {"red": (220, 20, 20), "blue": (20, 50, 220), "yellow": (250, 220, 0)}
# A thing that is lower than this is a speck, which no model would make out.
SMALLEST_PIXELS = 12


def is_table(request):
    return "Which of these conditions hold" in request.text


def is_check(request):
    """Whether it is about live frames, in either form."""
    return "yes or no" in request.text or (is_table(request) and "test picture" not in request.text)


def has_colour(picture, colour):
    return (abs(picture.astype(int) - colour) < 25).all(axis=2)


def answer_for(mask):
    rows, columns = np.nonzero(mask)
    if not len(rows) or np.ptp(rows) < SMALLEST_PIXELS:
        return "no"
    box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) * 1000 // (mask.shape[::-1] * 2)
    return f"yes {box.tolist()}, there it is"


def sees_green(picture):
    return answer_for(has_colour(picture, GREEN))


def sees_shape(picture, condition):
    """Each half of a test picture has one shape. A circle fills about four fifths of its box, and a triangle half."""
    _, colour, shape, *_ = condition.split()
    is_left = np.arange(picture.shape[1]) < picture.shape[1] // 2
    for half in (is_left, ~is_left):
        mask = has_colour(picture, TEST_COLOURS[colour]) & half
        if mask.any() and (mask.sum() > 0.65 * mask.any(0).sum() * mask.any(1).sum()) == (shape == "circle"):
            return answer_for(mask)
    return "no"


def table_judge(sees=sees_green):
    """It passes the test of its eyes. `sees` gives its answer for each live picture."""

    def reply(request):
        if not is_table(request):
            return Reply(sees(request.pictures[-1]) if is_check(request) else "An answer.")
        ids = re.search(r"Pictures to judge: (.*)\. Which", request.text)[1].split(", ")
        conditions = re.findall(r"^([A-Z]): (.*)", request.text, re.MULTILINE)
        answer = (lambda picture, _: sees(picture)) if is_check(request) else sees_shape
        lines = (
            f"{id} " + "; ".join(f"{letter}: {answer(picture, condition)}" for letter, condition in conditions)
            for id, picture in zip(ids, request.pictures, strict=True)
        )
        return Reply("\n".join(lines))

    return reply
