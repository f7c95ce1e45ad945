"""The state of the emulated machine, which tests set and read."""

from collections import Counter


class Machine:
    installed = False

    def __init__(self):
        self.reset(device_count=0)

    def reset(self, device_count, architecture=90):
        self.device_count = device_count
        self.architecture = architecture
        self.processors = 2
        self.free_bytes = 70 << 30
        self.start_counting()

    def start_counting(self):
        #: Launches by kernel name. A sort, a matrix product, a fill or a device copy is one.
        self.launches = Counter()
        #: The distinct kernels among them, each of which a fresh machine would have to compile.
        self.kernels = set()
        #: The streams that they were queued on.
        self.streams = set()
        self.uploaded_bytes = 0
        self.downloaded_bytes = 0


machine = Machine()
