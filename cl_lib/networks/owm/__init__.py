"""Orthogonal weights modification and context-dependent processing, after Zeng et al."""
