"""Verdicts and rates on seeded phantoms across rate, noise, contrast, size and event."""

import argparse
from collections import Counter

from stavos.embedded import examine_frames
from stavos.phantom.film import film
from stavos.phantom.trials import judge, random_phantom


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=90_000)
    parser.add_argument("--count", type=int, default=208)
    parser.add_argument("--model", default="compact")
    options, counts = parser.parse_args(), Counter[str]()
    for seed in range(options.first_seed, options.first_seed + options.count):
        drawn = film(phantom := random_phantom(seed))
        found = examine_frames(drawn.frames, drawn.times_s, model=options.model)
        words, line = judge(phantom, drawn, found.summary)
        counts.update(words)
        if faults := [word for word in words if word.isupper()]:
            print(*faults, line, flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
