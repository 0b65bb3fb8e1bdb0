"""The release that doubles the shop's CPU time. Its older functions have moved, as edits do."""


def match_coupons(basket: int) -> int:
    discount = 0
    for coupon in range(46_000):
        discount += (basket + coupon) % 7
    return discount


def add_up_prices(basket: int) -> int:
    total = 0
    for item in range(25_000):
        total += (basket + item) % 97
    return total


def quote(basket: int) -> int:
    return add_up_prices(basket) - match_coupons(basket)
