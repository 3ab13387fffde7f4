"""Model providers: offline stand-ins, local models, served models, and the proxy."""
