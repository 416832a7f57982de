"""`python -m napari_pamreg` is `pamreg`."""

from napari_pamreg.cli import main

if __name__ == "__main__":
    main()
