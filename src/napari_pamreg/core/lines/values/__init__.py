"""What differs in the values of the two directions: brightness and noise. Photon counts must keep theirs."""
