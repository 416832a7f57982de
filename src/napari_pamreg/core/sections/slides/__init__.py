"""Slides that hold several sections: finding the tissue, grouping it into sections, and cropping those."""
