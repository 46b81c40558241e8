"""A model that inspects the simulated plant. It knows where each dial's scale is, and finds the rest in the pixels."""

import json

import numpy as np

from sim.plant import DIALS, STOPS, Plant

from .model import Reply, calling


class Inspector:
    def __init__(self):
        plant, self.dials = Plant(), {}
        for name, dial in DIALS.items():
            plant.place("robot", STOPS[name])
            ticks = {value: plant.pixel_of(plant.tick(name, value)) for value in range(0, dial.top + 1, dial.step)}
            self.dials[name] = plant.pixel_of(plant.data.geom(name).xpos), ticks

    def __call__(self, request):
        results = [message["content"] for message in request.body["messages"] if message["role"] == "tool"]
        if results:
            return answer(json.JSONDecoder().raw_decode(results[-1])[0]["value"])
        red, green, blue = request.pictures[0].astype(int).transpose(2, 0, 1)
        is_red = (red > 120) & (green < 50) & (blue < 50)
        if "lamp lit" in request.text:
            return answer(bool(((red > 150) & (red - green > 60) & (green - blue > 60)).sum() > 200))
        if "guard fitted" in request.text:
            return answer(bool(((red > 150) & (green > 130) & (blue < 40)).sum() > 200))
        if "How many" in request.text:
            return answer(int((np.diff(is_red.any(axis=0).astype(int)) == 1).sum()))
        name = "gearbox" if "oil thermometer" in request.text else "pump" if "pump's" in request.text else "boiler"
        return self.point_at_dial(name, is_red)

    def point_at_dial(self, name, is_red):
        if not is_red.any():
            return Reply("I cannot tell: a carton hides the gauge.")
        pivot, ticks = self.dials[name]
        needle = (np.argwhere(is_red)[:, ::-1] + 0.5) / is_red.shape[::-1] * 1000
        from_pivot = (needle - pivot) * is_red.shape[::-1]
        tip = needle[np.argsort(np.hypot(*from_pivot.T))[-12:]].mean(axis=0)
        low, high = sorted(sorted(ticks, key=lambda value: np.hypot(*(ticks[value] - tip) * is_red.shape[::-1]))[:2])
        points = {"pivot": pivot, "tip": tip, "low": ticks[low], "high": ticks[high]}
        arguments = {f"{part}_{axis}": float(at[i]) for part, at in points.items() for i, axis in enumerate("xy")}
        return calling(("read_dial", {**arguments, "low_value": low, "high_value": high}))


def answer(value):
    return Reply(json.dumps(value))
