"""The ``gpuclust`` command.

A table is read twice. The first pass writes its numbers to a temporary file, which every method
then works from; the second copies its cells to the output, beside their clusters.

- ``main`` and ``arguments`` are the entry point and its options.
- ``cluster``, ``predict``, ``demo``, ``compile`` and ``info`` are the subcommands.
- ``formats`` turns a file into a ``table.Table``, through ``archives``, ``excel``, ``delimited``,
  ``layout`` and ``transpose``. ``scratch`` holds the temporary files.
- ``columns``, ``cells`` and ``features`` choose its columns, parse them and store them.
- ``recipe`` fills, scales and encodes them, and ``checks`` warns of likely mistakes.
- ``models`` and ``streaming`` save and resume.
- ``summary``, ``report`` and ``output`` give the result as data, as text and as files.
"""
