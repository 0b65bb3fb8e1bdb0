"""The release that the shop starts with."""


def add_up_prices(basket: int) -> int:
    total = 0
    for item in range(25_000):
        total += (basket + item) % 97
    return total


def quote(basket: int) -> int:
    return add_up_prices(basket)
