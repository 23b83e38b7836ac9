"""Mutate small files at random, with bounds checks on: each must give a model or a `DataError`."""

import faulthandler
import logging
import os
import random
import time

SEEDS = {
    "vw": (
        b"1 2 0.5 'tag|user:2 age:0.5 city:Oslo a a |ad :3 :4 x=y\n"
        b"-1 | caf\xc3\xa9 b:1e-3\r\n0 t|a b |c d |e f \n| c\nid\t1 |f u:http://a\n"
    ),
    "svm": (
        b"1 qid:3 1:0.5 20:-1.25e-3 007:1 # note\n"
        b"-1 18446744073709551615:2 3:0.123456789012345678901234\n"
    ),
    "ffm": b"1:2.5\t0:7:1\t1:age:0.5\n0 3:9:1e-3 name:2\n",
    "txt": (
        b"label\x01tags\x01v\x01hour\n1\x01a\x02b|c\x01[0.5, 1.5]\x012024030118\n"
        b"0\x01\\N\x01[2.5]\x01\\N\n"
    ),
    "csv": (
        b'Title\nlabel,id,x,at,note\n1,007,"1,234.5",2024-01-05T10:30:00+02:00,"a ""b""\n'
        b'c d e"\n0,7.0,$3,5 Jan 2024 1:30 PM,\xe5\xbe\x88\xe5\xa5\xbd ok now then\n,,,,\n'
    ),
    "tsv": (
        b'label\tx\tnote\n1\t1,5\t"so good, so very good\n0\tNA\ttrue\n1\t\xe2\x88\x922,25\tnull\n'
    ),
    "jsonl": (
        b'{"label":1,"a":[1,"b",null],"u":{"x":1.5},"t":"one two three four"}\n'
        b'{"label":0,"a":"\\u0000\\ud800","n":NaN}\n'
    ),
}
PIECES = [bytes([b]) for b in b"\0\1\2\\\x1f\x80\xc2\xa0\xff\r\n\t \"'|:,;.#-+e0159{}[]"] + [
    b"9" * 25,
    b"1e308",
    b"x" * 70,
    b"\xef\xbb\xbf",
    b"\xf0\x9f\x91\x8d",
]


def mutated(rng: random.Random, seed: bytes) -> bytes:
    data = bytearray(
        seed + seed[seed.index(b"\n1") if b"\n1" in seed else 0 :] * rng.choice([0, 0, 1, 30])
    )
    for _ in range(rng.randint(1, 8)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 0, 1, 5])] = rng.choice(
            [b"", rng.choice(PIECES), data[other : other + 20]]
        )
    return bytes(data)


def main(options) -> None:
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    import leanline
    from leanline.read import blocks

    logging.disable()
    rng, began, counts = random.Random(0), time.monotonic(), {"models": 0, "refusals": 0}
    while time.monotonic() - began < options.seconds:
        suffix = rng.choice(list(SEEDS))
        (path := options.work / f"fuzz.{suffix}").write_bytes(
            mutated(rng, SEEDS[suffix])
        )  # stays after a failure
        blocks.BLOCK_SIZE = rng.choice([1, 50, 1 << 16])
        crosses = rng.choice([None, None, "*,*"])
        faulthandler.dump_traceback_later(120, exit=True)
        try:
            model = leanline.train(
                path,
                loss="squared",
                cross=crosses,
                skip_bad_rows=rng.random() < 0.7,
                learning_rate=0.1,
                beta=1,
                l1=0,
            )
            model.weights().validate(full=True)
            model.predict(path, skip_bad_rows=True)
            counts["models"] += 1
        except leanline.DataError:
            counts["refusals"] += 1
    print(
        f"{counts['models']:,} models and {counts['refusals']:,} refusals, with no crash "
        "and no hang"
    )
