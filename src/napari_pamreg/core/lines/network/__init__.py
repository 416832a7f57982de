"""SAS-Net at both sizes, and its weights."""
