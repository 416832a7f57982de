"""Finding how one section lies on another, roughly, and whether that is real."""
