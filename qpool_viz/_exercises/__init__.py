"""Exercises, how an answer is graded, and the course's own exercises."""
