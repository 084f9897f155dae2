"""Scoring a cascade: on any labelled set, on WIDER FACE and FDDB by their protocols, and by landmark error."""
