"""Model calls. Each `type` in conf/provider is a module here."""
