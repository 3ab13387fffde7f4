"""Graders of answers. Each `type` in conf/judge is a module here."""
