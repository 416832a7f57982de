"""From a rough pose to a link that is right to a fraction of a pixel."""
