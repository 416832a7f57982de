"""From raw A-lines to pictures of their strongest echoes. Nothing here knows how they were scanned."""
