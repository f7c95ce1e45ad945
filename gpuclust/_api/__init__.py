"""The public functions, and the checks that stand between users and the algorithms."""
