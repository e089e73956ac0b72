"""The one exception that stands for a user's mistake."""

from nextlike.urls import hide_passwords_in


class NextlikeError(ValueError):
    """Input that nextlike cannot use. The message names the cause and the cure; the command line exits 2.

    Example:
        try:
            model = nextlike.fit("ratings.csv")
        except nextlike.NextlikeError as error:
            print(error)
    """

    def __init__(self, *args: object) -> None:
        # A URL may be given where a file or an id belongs, so any message might quote one.
        super().__init__(*(hide_passwords_in(each) if isinstance(each, str) else each for each in args))
