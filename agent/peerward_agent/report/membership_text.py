"""The membership audit in words. Light enough for every command and the window to import."""

METHOD = (
    "The attack guesses from the shared model's confidence which patients were trained on, against"
    " validation patients. An AUC of 0.5 is chance."
    " Finding no leak does not show that there is none."
)
