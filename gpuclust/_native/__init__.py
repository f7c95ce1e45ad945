"""What compiled host code shares: vector registers, threads, the box tree and its search."""
