"""How a current ClickHouse reports an error over HTTP."""

_STATUSES = {
    400: (6, 25, 26, 27, 36, 38, 41, 44, 53, 62, 72, 117, 130, 376, 441, 675, 676),
    401: (194,),
    403: (192, 193, 497, 516),
    404: (46, 47, 50, 56, 60, 73, 81, 115),
    408: (159,),
    501: (48,),
    503: (76, 209, 439),
}


def http_status(code: int) -> int:
    return next((status for status, codes in _STATUSES.items() if code in codes), 500)


def error_text(code: int, message: str) -> str:
    return f"Code: {code}. DB::Exception: {message}"


class Refusal(RuntimeError):
    """An error of the HTTP layer, worded as the engine words its own."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(error_text(code, message))
