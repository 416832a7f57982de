"""SAS-Net at its three sizes, and its weights."""
