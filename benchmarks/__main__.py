"""`make bench`: the timed comparisons with peers, as one table."""

import subprocess
import sys

from benchmarks.common import row

row("What", "upright", "Peer", "Ratio")
row(*["---"] * 4)
for line in ("rig_side", "timing", "learners", "swing_up peers"):
    subprocess.run([sys.executable, "-m", *f"benchmarks.{line}".split()], check=True)
