"""What the person receives. Each `type` in conf/strategy is a module here."""
