"""From a section to the small grey picture that is matched."""
