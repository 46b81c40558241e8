"""Finds people with DETR, standing in for a vision model: python judge.py MODEL_DIR.

Each line of stdin is the path of a picture. The answer is one line of JSON, best first, with boxes as fractions of
the picture: [{"score": 0.97, "box": [left, top, right, bottom]}].
"""

import argparse
import json
import os
import sys
from contextlib import redirect_stdout

# The libraries read these when they are imported.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")

import torch
from PIL import Image
from transformers import DetrForObjectDetection, DetrImageProcessor

MIN_SCORE = 0.8


class Judge:
    def __init__(self, folder: str) -> None:
        self.processor = DetrImageProcessor.from_pretrained(folder)
        self.model = DetrForObjectDetection.from_pretrained(folder)

    def find_people(self, picture: Image.Image) -> list[dict[str, object]]:
        with torch.inference_mode():
            outputs = self.model(**self.processor(images=picture, return_tensors="pt"))
        found = self.processor.post_process_object_detection(outputs, threshold=0)[0]
        scores, labels, boxes = found["scores"].tolist(), found["labels"].tolist(), found["boxes"].clamp(0, 1).tolist()
        return [
            {"score": score, "box": box}
            for score, label, box in sorted(zip(scores, labels, boxes, strict=True), reverse=True)
            if score >= MIN_SCORE and self.model.config.id2label[label] == "person"
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder with facebook/detr-resnet-50")
    args = parser.parse_args()

    # Whatever a library prints must not be taken for an answer.
    answers = sys.stdout
    with redirect_stdout(sys.stderr):
        judge = Judge(args.model)
        for line in sys.stdin:
            with Image.open(line.rstrip("\n")) as picture:
                print(json.dumps(judge.find_people(picture.convert("RGB"))), file=answers, flush=True)


if __name__ == "__main__":
    main()
