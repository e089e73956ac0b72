"""The one exception that stands for a user's mistake."""


class NextlikeError(ValueError):
    """Input that nextlike cannot use. The message names the cause and the cure; the command line exits 2.

    Example:
        try:
            model = nextlike.fit("ratings.csv")
        except nextlike.NextlikeError as error:
            print(error)
    """
