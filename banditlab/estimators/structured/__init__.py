"""Slates and continuous actions: settings in which a decision is not one of a few actions."""
