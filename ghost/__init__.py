"""Opponents for self-play. This package is handed names, shapes and arrays; it knows no files, sockets or trainer."""
