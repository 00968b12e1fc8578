"""`make bench`: every comparison with a peer, as one table."""

import subprocess
import sys

from benchmarks.common import row

row("What", "upright", "Peer", "Ratio")
row(*["---"] * 4)
for name in ("rig_side", "timing", "learners", "reading"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
