"""The names, columns and sidecar keys of a scan's derivatives."""
