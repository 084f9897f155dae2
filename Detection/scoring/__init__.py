"""The face benchmarks: WIDER FACE, FDDB and landmark error, each by its own protocol."""
