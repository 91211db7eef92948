c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "pooling"
# nbgrader's own stub raises an exception, which would stop Run All in an unfinished homework.
c.ClearSolutions.code_stub = {"python": "return ...  # Replace this line with your answer."}
c.Execute.timeout = 120
