"""GWOSC: segments, file lists, catalogs and downloads."""
