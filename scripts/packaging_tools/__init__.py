"""Packs a release: its archives, and its OCI image."""
