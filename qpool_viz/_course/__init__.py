"""The course's exercises, and how an answer is graded."""
