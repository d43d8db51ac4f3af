"""What eval prints."""

import json


def score_text(scores: dict[str, float], images: int, split: str, as_json: bool) -> str:
    if as_json:
        return json.dumps(scores | {"examples": images, "split": split})
    return (
        f"{split.capitalize()} accuracy: {scores['accuracy']:.2%}  "
        f"Loss: {scores['loss']:.6f}  ({images} images)"
    )
