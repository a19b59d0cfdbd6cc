"""scikit-learn estimators made into policies and reward models."""
