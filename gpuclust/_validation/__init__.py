"""Turn what users pass into checked arrays and parameters, or say what is wrong."""
