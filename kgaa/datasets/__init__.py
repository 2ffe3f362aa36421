"""Data sets in each layout that kgaa recognises, read and checked."""
