"""The generator of headers, entry points and manual pages."""
