"""Closed forms for the linear teacher-student model."""
