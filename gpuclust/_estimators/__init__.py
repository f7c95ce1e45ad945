"""The scikit-learn estimators: they validate, call an algorithm and store the results."""
