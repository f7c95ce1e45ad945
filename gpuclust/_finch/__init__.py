"""FINCH (Sarfraz, Sharma and Stiefelhagen) in ``levels``, and S-FINCH in ``streaming``."""
