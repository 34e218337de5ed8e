"""Running the course: the launcher, the lesson build, exercises, grading and the doctor."""
