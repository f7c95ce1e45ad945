"""BIRCH (Zhang, Ramakrishnan and Livny): the CF-tree, its batch form, and calibration."""
