"""Where a run is computed: the memory that it needs, and one device, several or a cluster."""
