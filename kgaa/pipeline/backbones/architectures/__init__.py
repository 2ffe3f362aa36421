"""The published video networks, as torch modules. They are apart so that a warm run imports no torch."""
