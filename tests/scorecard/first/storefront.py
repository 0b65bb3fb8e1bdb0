"""A Flask shop that keeps carts in Redis."""
import flask
import redis

import common

app = flask.Flask(__name__)
store = redis.Redis("127.0.0.1", common.BACKEND)
common.start_up()


def load_cart(user):
    keys = [f"cart:{user}:{slot}" for slot in range(200)]
    if common.CURED:
        return store.mget(keys)
    items = []
    for key in keys:
        items.append(store.get(key))
    return items


def cart_summary(user):
    return {"items": sum(item is not None for item in load_cart(user))}


@app.get("/cart/<int:user>")
def cart(user):
    return cart_summary(user)


@app.get("/visits")
def visits():
    return {"visits": store.incr("visits")}
