"""Times SoftHFI beside its peers, and reports each ratio against its target."""
