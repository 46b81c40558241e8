"""The warehouse with equipment to inspect, and the state of that equipment on each of three laps."""

from __future__ import annotations

import io
import math
from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .world import Floats, Pose, World

# Where the robot stops, as in site.yaml.
STOPS = {
    name: Pose(x, -3, -math.pi / 2) for name, x in (("boiler", -3), ("pump", -1), ("gearbox", 1), ("fire-point", 3))
}
START = Pose(-4, -3, -math.pi / 2)
# As a share of the face's half width.
TICK_RADIUS = 0.8
OUT_OF_SIGHT = (0, 0, -5)


class Dial(NamedTuple):
    """Its scale runs clockwise over 270 degrees, from zero to `top`, with a number at each `step`."""

    top: int
    step: int
    unit: str

    def angle(self, value: float) -> float:
        return math.radians(225 - 270 * value / self.top)


class Lap(NamedTuple):
    readings: dict[str, float]
    is_lamp_lit: bool = False
    has_guard: bool = True
    is_boiler_hidden: bool = False
    skipped: str | None = None


DIALS = {"boiler": Dial(10, 2, "bar"), "pump": Dial(6, 1, "bar"), "gearbox": Dial(120, 20, "°C")}
LAPS = [
    Lap({"boiler": 4.3, "pump": 3.1, "gearbox": 55}),
    Lap({"boiler": 4.9, "pump": 3.7, "gearbox": 86}, is_lamp_lit=True),
    Lap({"boiler": 5.1, "pump": 4.6, "gearbox": 72}, has_guard=False, is_boiler_hidden=True, skipped="fire-point"),
]


class Plant(World):
    def __init__(self) -> None:
        super().__init__("plant.xml", {f"{name}.png": _face(dial) for name, dial in DIALS.items()})
        self.show(LAPS[0])

    def show(self, lap: Lap) -> None:
        for name, value in lap.readings.items():
            face, half = self.data.geom(name), DIALS[name].angle(value) / 2
            orientation = np.zeros(4)
            mujoco.mju_mulQuat(
                orientation, self.model.geom(name).quat, np.array([math.cos(half), 0, 0, math.sin(half)])
            )
            self._move(f"{name}_needle", face.xpos + face.xmat.reshape(3, 3)[:, 2] * 0.002, orientation)
        self._move("guard", (-1.18, -3.81, 0.6) if lap.has_guard else OUT_OF_SIGHT)
        self._move("carton", (-2.87, -3.75, 0.74) if lap.is_boiler_hidden else OUT_OF_SIGHT)
        self.model.geom("lamp").rgba = (1, 0.55, 0, 1) if lap.is_lamp_lit else (0.2, 0.2, 0.2, 1)
        mujoco.mj_forward(self.model, self.data)

    def tick(self, name: str, value: float) -> Floats:
        """Where a value is on a dial's scale, in the world."""
        face, angle = self.data.geom(name), DIALS[name].angle(value)
        radius = self.model.geom(name).size[0] * TICK_RADIUS
        return np.asarray(face.xpos + face.xmat.reshape(3, 3) @ (radius * math.cos(angle), radius * math.sin(angle), 0))

    def _move(self, body: str, position: object, orientation: object = (1, 0, 0, 0)) -> None:
        index = self.model.body(body).mocapid[0]
        self.data.mocap_pos[index], self.data.mocap_quat[index] = position, orientation


def _face(dial: Dial) -> bytes:
    face, file = Image.new("RGB", (512, 512), (76, 82, 89)), io.BytesIO()
    draw, font = ImageDraw.Draw(face), ImageFont.load_default(46)

    def at(value: float, radius: float) -> tuple[float, float]:
        return 256 + 256 * radius * math.cos(dial.angle(value)), 256 - 256 * radius * math.sin(dial.angle(value))

    draw.ellipse((6, 6, 506, 506), fill="white", outline="black", width=14)
    for value in np.linspace(0, dial.top, dial.top // dial.step * 5 + 1):
        draw.line([at(value, TICK_RADIUS), at(value, 0.88)], fill="black", width=3)
    for number in range(0, dial.top + 1, dial.step):
        draw.line([at(number, 0.73), at(number, 0.88)], fill="black", width=8)
        draw.text(at(number, 0.55), str(number), fill="black", font=font, anchor="mm")
    draw.text((256, 420), dial.unit.replace("°", ""), fill="black", font=font, anchor="mm")
    draw.ellipse((238, 238, 274, 274), fill="black")
    face.save(file, "PNG")
    return file.getvalue()
