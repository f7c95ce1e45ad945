"""Small jobs without the compiler, which would take far longer than they do.

A job starts on the compiled path, as ever. If it comes to a kernel that is neither in memory nor
on disk, ``jobs`` starts it again with the portable backend, and ``interpreter`` runs the
sequential kernels' own source as Python. The result is the same to the bit.

A large job does compile, and ``ahead`` shortens its wait.
"""
