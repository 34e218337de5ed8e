"""The lessons' figures, widgets and experiments. Nothing that a lesson teaches is hidden here."""
