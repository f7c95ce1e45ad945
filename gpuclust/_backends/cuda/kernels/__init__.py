"""The Triton kernels. Every array is C-ordered.

Names in capitals are fixed when a kernel is compiled. Each combination of them is a variant that
takes a second or more to compile, so whatever can be is left to run time.
"""
