"""Models for other evaluation tools, which run under a saved edit."""
