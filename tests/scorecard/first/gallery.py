"""A Flask service with a large index, which collects garbage after every request."""
import gc

import flask

import common

app = flask.Flask(__name__)
index = [[number, []] for number in range(200000)]
common.start_up()


def release_buffers():
    if not common.CURED:
        gc.collect()


def build_album():
    album = [entry[0] for entry in index[:100]]
    release_buffers()
    return album


@app.get("/album")
def album():
    return {"photos": build_album()}
