"""Estimators beyond the classic four, for logs of one discrete action a row."""
