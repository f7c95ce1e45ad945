"""``python -m gpuclust``."""

from gpuclust._cli.main import main

raise SystemExit(main())
