"""The promises under faults: python -m benchmarks.faults"""

import argparse
import sys

from benchmarks.faults.run import run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cases", type=int, default=1000, help="Workflow runs and gated calls.")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--every", type=float, default=3, help="Mean seconds between kills; 0 for none.")
parser.add_argument("--without-lock", dest="with_lock", action="store_false", help="It must then fail.")
result = run(**vars(parser.parse_args()))

for label, counts in [("Endings", result.endings), ("Kills", result.kills), ("Freezes", result.freezes)]:
    print(f"{label}: {', '.join(f'{count} {name}' for name, count in sorted(counts.items())) or 'none'}")
for name, count in [
    ("effects", result.effects),
    ("marked unknown", result.unknown),
    *result.breaches.items(),
]:
    print(f"{count:6} {name}")
sys.exit(any(result.breaches.values()))
