"""Controlled protocols: people, fixed candidates and checks, all given as data."""
