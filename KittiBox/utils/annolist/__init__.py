"""The annotation classes that plug-ins of the original import."""
