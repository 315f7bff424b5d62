"""Says whether two outputs differ by more than rounding: it prints the first such difference, or nothing.

    within_rounding.py text|safetensors OLD NEW

Text and whole numbers must be equal. Fractions and tensors may differ slightly, since kernels may change the order of a sum.
"""

import json
import math
import re
import sys
from array import array
from pathlib import Path

NUMBER = re.compile(rb"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
RELATIVE_TOLERANCE = 1e-3
ABSOLUTE_TOLERANCE = 1e-5
TENSOR_TOLERANCE = 1e-2  # of the tensor's norm. Adam divides by the gradient's size, which magnifies the rounding of a small one


def is_whole(number: bytes) -> bool:
    return number.lstrip(b"-").isdigit()


def numbers_agree(old: bytes, new: bytes) -> bool:
    if is_whole(old) and is_whole(new):
        return old == new
    return math.isclose(float(old), float(new), rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)


def text_difference(old: bytes, new: bytes) -> str:
    # Splitting leaves the numbers at the odd places.
    old_parts = NUMBER.split(old)
    new_parts = NUMBER.split(new)
    for place, (old_part, new_part) in enumerate(zip(old_parts, new_parts, strict=False)):
        if old_part != new_part and not (place % 2 and numbers_agree(old_part, new_part)):
            return f"{old_part[:60]!r} became {new_part[:60]!r}"
    return "" if len(old_parts) == len(new_parts) else "one is longer"


def split_safetensors(file: bytes) -> tuple[bytes, bytes]:
    """The header, and the tensors' bytes."""
    end = 8 + int.from_bytes(file[:8], "little")
    return file[8:end], file[end:]


def tensor_difference(old: bytes, new: bytes) -> str:
    old_header, old_data = split_safetensors(old)
    new_header, new_data = split_safetensors(new)
    if old_header != new_header:
        return "the tensors' names, types or shapes"
    tensors = json.loads(old_header)
    tensors.pop("__metadata__", None)
    for name, tensor in tensors.items():
        span = slice(*tensor["data_offsets"])
        if old_data[span] == new_data[span]:
            continue
        if tensor["dtype"] != "F32":
            return f"{name}, which is not in f32 and so must be equal"
        old_values = array("f", old_data[span])
        distance = math.dist(old_values, array("f", new_data[span]))
        norm = math.hypot(*old_values)
        if not distance <= TENSOR_TOLERANCE * norm:  # written so that a NaN fails
            return f"{name}, by {distance:.2g} at a norm of {norm:.2g}"
    return ""


def main() -> None:
    kind, old, new = sys.argv[1:]
    difference = {"text": text_difference, "safetensors": tensor_difference}[kind]
    print(difference(Path(old).read_bytes(), Path(new).read_bytes()))


if __name__ == "__main__":
    main()
