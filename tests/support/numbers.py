"""JSON numbers of every form, and a reader that shares nothing with flowless's."""

import json
import random
import struct
from decimal import Decimal

HARD = [
    *("12345678901.123456789", "90071992547409931.00", "-90071992547409931.00", "9007199254740993"),
    *("0.10000000000000001", "0.99999999999999999999", "1.00000000000000000001", "9.999999999999999"),
    *("1.23456789e20", "9007199254740993e0", "1E+22", "1e23", "0.30000000000000004", "19.90", "10.0", "-0.0"),
]
TINY = ["1e-400", "-1e-400", "1.234567e-320", "5e-324", "0." + "0" * 400 + "1"]


def numbers(seed, count=150, most_digits=60, largest_exponent=200):
    """Texts: the hard cases, then random integers, decimals, exponents and doubles."""
    rng = random.Random(seed)

    def one():
        if rng.random() < 0.15:
            return repr(rng.uniform(-1, 1) * 10 ** rng.randint(-20, 25))
        length = rng.choice([rng.randint(1, most_digits), rng.randint(14, 19)])
        digits = str(rng.randrange(10 ** (length - 1), 10**length))
        point = rng.randint(0, length)
        fraction = digits[point:] + "0" * rng.choice([0, 0, 2])
        exponent = f"{rng.choice('eE')}{rng.randint(-largest_exponent, largest_exponent)}"
        text = f"{rng.choice(['', '-'])}{digits[:point] or 0}{fraction and '.'}{fraction}"
        return text + exponent * (rng.random() < 0.25)

    return HARD + [one() for _ in range(count)]


def doubles(seed, count):
    rng = random.Random(seed)
    made = (struct.unpack("d", rng.randbytes(8))[0] for _ in range(count))
    return [value for value in made if value - value == 0] + [rng.uniform(-1e17, 1e17) for _ in range(count)]


def array(texts):
    return f"[{','.join(texts)}]"


def exactly(text):
    """The value of JSON text, with every number as a Decimal."""
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)
