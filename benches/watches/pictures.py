"""Writes the backgrounds and the people for the benchmark of watches: python pictures.py SAMPLES_DIR OUT_DIR."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from cv2.typing import MatLike

STILLS = ["road_1920x1200.png", "forest_1440x1080.png"]

# For each person, a frame in which they are upright and whole, and a frame of the empty room shortly before.
# The sixth person is left out, because his shirt is too like the wall to be cut from it.
PEOPLE = [(45, 25), (168, 108), (260, 245), (403, 365), (529, 452)]

# How far a colour channel must be from the empty room's. Compression noise stays below this.
MIN_DIFFERENCE = 40

# A shadow changes the floor as much as a person does, but leaves it orange. This is that range in OpenCV's HSV.
FLOOR_COLOURS = np.array([0, 150, 35]), np.array([25, 255, 255])
# Hair and arms can be as orange, so the range only counts in these rows.
LOWER_HALF = slice(180, None)


def read_video(path: Path) -> list[MatLike]:
    capture, frames = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    if not frames:
        raise SystemExit(f"cannot read {path}")
    return frames


def read_picture(path: Path) -> MatLike:
    picture = cv2.imread(str(path))
    if picture is None:
        raise SystemExit(f"cannot read {path}")
    return picture


def write_picture(path: Path, picture: MatLike) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not cv2.imwrite(str(path), picture):
        raise SystemExit(f"cannot write {path}")


def scale_and_crop(picture: MatLike, width: int, height: int) -> MatLike:
    """Scales the picture until it covers this size, and keeps the middle."""
    scale = max(width / picture.shape[1], height / picture.shape[0])
    scaled = cv2.resize(
        picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    top, left = (scaled.shape[0] - height) // 2, (scaled.shape[1] - width) // 2
    return scaled[top : top + height, left : left + width]


def cut_out(frame: MatLike, empty: MatLike) -> MatLike:
    """The largest thing that the empty room lacks, on a transparent background."""
    changed = (np.max(cv2.absdiff(frame, empty), axis=2) > MIN_DIFFERENCE).astype(np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    mask = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, disc)
    floor = cv2.inRange(cv2.cvtColor(frame[LOWER_HALF], cv2.COLOR_BGR2HSV), *FLOOR_COLOURS)
    legs = cv2.bitwise_and(mask[LOWER_HALF], cv2.bitwise_not(floor))
    # Dark clothes match the skirting board and the table's foot, which leaves thin gaps across the legs.
    mask[LOWER_HALF] = cv2.morphologyEx(legs, cv2.MORPH_CLOSE, np.ones((15, 1), np.uint8))
    cleaned = cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cleaned)
    largest = 1 + np.argmax(stats[1:, cv2.CC_STAT_AREA])
    alpha = np.where(labels == largest, 255, 0).astype(np.uint8)
    left, top, width, height = cv2.boundingRect(alpha)
    return np.dstack([frame, alpha])[top : top + height, left : left + width]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()

    for index, frame in enumerate(read_video(args.samples / "video/office_walk.mp4")):
        write_picture(args.out / f"moving/{index:03}.png", scale_and_crop(frame, 640, 480))
    for index, name in enumerate(STILLS):
        still = read_picture(args.samples / "frames" / name)
        write_picture(args.out / f"still/{index}.png", scale_and_crop(still, 1920, 1080))
    frames = read_video(args.samples / "video/people_one_by_one.mp4")
    for index, (person, empty) in enumerate(PEOPLE):
        write_picture(args.out / f"people/{index}.png", cut_out(frames[person], frames[empty]))


if __name__ == "__main__":
    main()
