"""One host of a cluster: two rounds of each small task, saved to the file it is given."""

import sys

import numpy as np

import fedsuite

if __name__ == "__main__":
    fedsuite.configure()
    placement = fedsuite.mesh.place("cpu:1")
    from support import small_tasks

    moved = {name: small_tasks.two_rounds(name, placement)[0] for name in small_tasks.NAMES}
    np.savez(sys.argv[1], **moved)
